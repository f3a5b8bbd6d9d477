//! A real character device, served from this process, that opens as the accel driver's node does.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;

const OPEN: u32 = 14;
const RELEASE: u32 = 18;
const IOCTL: u32 = 39;
const INIT: u32 = 4096;
const HEADER: usize = 40;

#[derive(Default)]
pub struct Chip {
    /// The errno of an open for writing, and of one for reading. 0 is success.
    pub write_errno: i32,
    pub read_errno: i32,
    pub resets: u32,
    writers: u32,
}

/// Makes `/dev/accelN`, for as long as the process lives.
pub fn serve(index: u32) -> Arc<Mutex<Chip>> {
    let mut cuse = File::options().read(true).write(true).open("/dev/cuse").unwrap();
    let chip = Arc::new(Mutex::new(Chip::default()));
    let served = Arc::clone(&chip);
    thread::spawn(move || {
        let mut request = vec![0; 1 << 17];
        while cuse.read(&mut request).is_ok() {
            let answer = served.lock().unwrap().answer(index, &request);
            cuse.write_all(&reply(&request, answer.as_deref().map_err(|errno| *errno))).unwrap();
        }
    });
    while !Path::new(&format!("/dev/accel{index}")).exists() {
        thread::yield_now();
    }
    chip
}

impl Chip {
    fn answer(&mut self, index: u32, request: &[u8]) -> Result<Vec<u8>, i32> {
        let word = |offset| bytemuck::pod_read_unaligned::<u32>(&request[offset..offset + 4]);
        let words = |words: &[u32]| bytemuck::cast_slice(words).to_vec();
        let fail_with = |errno| if errno == 0 { Ok(()) } else { Err(errno) };
        match word(4) {
            INIT => {
                let mut answer = words(&[7, 31, 0, 0, 4096, 4096, 121, index]);
                answer.resize(72, 0);
                Ok([answer, format!("DEVNAME=accel{index}\0").into_bytes()].concat())
            }
            OPEN if word(HEADER) & 3 == 0 => fail_with(self.read_errno).map(|()| words(&[0; 4])),
            OPEN if self.writers > 0 => Err(libc::EPERM),
            OPEN => {
                self.resets += 1;
                fail_with(self.write_errno)?;
                self.writers += 1;
                // The file handle marks a writer, and the kernel passes it back on release.
                Ok(words(&[1, 0, 0, 0]))
            }
            RELEASE => {
                self.writers -= word(HEADER);
                Ok(Vec::new())
            }
            // After a result of four words, the payload: the count of page tables, or one's size.
            IOCTL => match word(HEADER + 12) {
                0x8008_dc04 => Ok(words(&[0, 0, 0, 0, 2, 0xdead])),
                0xc020_dc05 if word(HEADER + 32) > 1 => Err(libc::EFAULT),
                0xc020_dc05 => Ok(words(&[0, 0, 0, 0, 0, 0, 65536, 0, 0, 0, 0, 0])),
                0xc020_dc06 => Ok(words(&[0, 0, 0, 0, 0, 0, 1024, 0, 0, 0, 0, 0])),
                _ => Err(libc::ENOTTY),
            },
            _ => Err(libc::ENOSYS),
        }
    }
}

/// Frames the answer to a FUSE request.
pub fn reply(request: &[u8], answer: Result<&[u8], i32>) -> Vec<u8> {
    let (body, errno) = answer.map_or_else(|errno| (&[][..], errno), |body| (body, 0));
    let header = [16 + body.len() as i32, -errno];
    [bytemuck::bytes_of(&header), &request[8..16], body].concat()
}
