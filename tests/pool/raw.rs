//! Freeing by address.

use accel_device::{AddressFault, DryRun, Error, Pool};
use fixtures::{MIB, message};

fn fault(pool: &Pool, address: u64) -> AddressFault {
    match (pool.free_raw(address), pool.raw_used_on(address, &pool.default_stream())) {
        (
            Err(Error::InvalidAddress { fault, .. }),
            Err(Error::InvalidAddress { fault: same, .. }),
        ) if fault == same => fault,
        other => panic!("{other:?}"),
    }
}

#[test]
fn reports_foreign_interior_and_freed_addresses() {
    let pool = Pool::builder().build(DryRun::new()).unwrap();
    let (owned, address) = (pool.alloc(MIB).unwrap(), pool.alloc(MIB).unwrap().into_raw());

    assert_eq!(fault(&pool, 4096), AddressFault::Foreign);
    assert_eq!(fault(&pool, u64::MAX), AddressFault::Foreign);
    assert!(
        matches!(fault(&pool, address + MIB - 1), AddressFault::Interior { start, .. } if start == address)
    );
    assert_eq!(fault(&pool, owned.address()), AddressFault::NotLive);
    assert_eq!(pool.stats().in_use, 2 * MIB);

    pool.free_raw(address).unwrap();
    assert_eq!(pool.stats().in_use, MIB);
    assert_eq!(
        message(pool.free_raw(address)),
        format!(
            "no block starts at {address:#x}: it was freed already, or never given out as a raw address"
        )
    );
}

#[test]
fn an_empty_block_is_a_null_that_frees() {
    let pool = Pool::builder().build(DryRun::new()).unwrap();
    assert_eq!(pool.alloc(0).unwrap().into_raw(), 0);
    pool.free_raw(0).unwrap();
}
