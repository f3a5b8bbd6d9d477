//! cuBLAS on pool memory. Only a GPU can run it.

use cudarc::cublas::sys::cublasOperation_t::CUBLAS_OP_N;
use cudarc::cublas::{CudaBlas, Gemm, GemmConfig};

use crate::rig;

/// A matrix is larger than a page, so the library crosses from one mapping into the next.
const SIDE: usize = 1024;

#[test]
#[ignore = "needs a GPU and cuBLAS"]
fn gemm_gives_the_same_on_pool_memory() {
    rig::on_gpu(|rig| {
        let [home, other] = rig.streams();
        let (allocator, blas) = (rig.allocator(&home), CudaBlas::new(other.clone()).unwrap());
        let side = SIDE as i32;
        let config = || GemmConfig {
            transa: CUBLAS_OP_N,
            transb: CUBLAS_OP_N,
            m: side,
            n: side,
            k: side,
            alpha: 1.,
            lda: side,
            ldb: side,
            beta: 0.,
            ldc: side,
        };
        // Small integers, whose sums are exact in any order.
        let [a, b] = [5, 7].map(|m| Vec::from_iter((0..SIDE * SIDE).map(|i| (i % m) as f32)));

        let ours = [&a, &b].map(|values| allocator.clone_htod(values).unwrap());
        let mut product = allocator.alloc_zeros(SIDE * SIDE).unwrap();
        // SAFETY: all three matrices have the size that the configuration gives.
        unsafe { blas.gemm(config(), &ours[0], &ours[1], &mut product) }.unwrap();
        drop(ours);
        let product: Vec<f32> = home.clone_dtoh(&product).unwrap();

        let theirs = [&a, &b].map(|values| other.clone_htod(values).unwrap());
        let mut expected = other.alloc_zeros(SIDE * SIDE).unwrap();
        // SAFETY: as above.
        unsafe { blas.gemm(config(), &theirs[0], &theirs[1], &mut expected) }.unwrap();
        assert!(product == other.clone_dtoh(&expected).unwrap());
        assert_eq!(product[0], (0..SIDE).map(|k| a[k * SIDE] * b[k]).sum::<f32>());
    });
}
