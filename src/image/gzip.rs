//! Gzip on every core. Blocks have a fixed size and share no state, so the bytes do not depend
//! on how many cores there are.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;

use flate2::{Compress, Compression, Crc, FlushCompress};

const BLOCK_BYTES: usize = 1 << 20;
const LEVEL: u32 = 2;
/// Past this, the one thread that reads and hashes cannot keep the others busy.
const MAX_WORKERS: usize = 12;
/// Deflate, with no name, no time and an unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const EMPTY_FINAL_BLOCK: [u8; 2] = [3, 0];

type Deflated = (Vec<u8>, Crc);
type Job = (Vec<u8>, Sender<Deflated>);

pub struct ParallelGzip<W> {
    out: W,
    block: Vec<u8>,
    jobs: Sender<Job>,
    in_flight: VecDeque<Receiver<Deflated>>,
    max_in_flight: usize,
    crc: Crc,
}

impl<W: Write> ParallelGzip<W> {
    pub fn new(out: W) -> io::Result<Self> {
        Self::with_workers(out, thread::available_parallelism()?.get().min(MAX_WORKERS))
    }

    fn with_workers(mut out: W, workers: usize) -> io::Result<Self> {
        out.write_all(&HEADER)?;
        let (jobs, queue) = channel::<Job>();
        let queue = Arc::new(Mutex::new(queue));
        for _ in 0..workers {
            let queue = queue.clone();
            let next_job = move || queue.lock().ok()?.recv().ok();
            thread::spawn(move || {
                while let Some((block, reply)) = next_job() {
                    let _ = reply.send(deflate(&block));
                }
            });
        }
        let max_in_flight = 2 * workers + 2;
        Ok(Self { out, block: Vec::new(), jobs, in_flight: VecDeque::new(), max_in_flight, crc: Crc::new() })
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.submit_block()?;
        self.drain_to(0)?;
        self.out.write_all(&EMPTY_FINAL_BLOCK)?;
        self.out.write_all(&self.crc.sum().to_le_bytes())?;
        self.out.write_all(&self.crc.amount().to_le_bytes())?;
        Ok(self.out)
    }

    fn submit_block(&mut self) -> io::Result<()> {
        let (reply, result) = channel();
        let block = std::mem::replace(&mut self.block, Vec::with_capacity(BLOCK_BYTES));
        self.jobs.send((block, reply)).map_err(io::Error::other)?;
        self.in_flight.push_back(result);
        self.drain_to(self.max_in_flight)
    }

    fn drain_to(&mut self, remaining: usize) -> io::Result<()> {
        let excess = self.in_flight.len().saturating_sub(remaining);
        for result in self.in_flight.drain(..excess) {
            let (bytes, crc) = result.recv().map_err(io::Error::other)?;
            self.crc.combine(&crc);
            self.out.write_all(&bytes)?;
        }
        Ok(())
    }
}

impl<W: Write> Write for ParallelGzip<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(BLOCK_BYTES - self.block.len());
        self.block.extend_from_slice(&bytes[..taken]);
        if self.block.len() == BLOCK_BYTES {
            self.submit_block()?;
        }
        Ok(taken)
    }

    /// Cutting a block short here would make the output depend on the caller.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A sync flush ends on a byte boundary, which lets blocks be joined into one stream.
fn deflate(block: &[u8]) -> Deflated {
    let mut bytes = Vec::with_capacity(block.len() + block.len() / 7 + 1024);
    let mut compress = Compress::new(Compression::new(LEVEL), false);
    compress.compress_vec(block, &mut bytes, FlushCompress::Sync).expect("a fresh stream accepts input");
    assert!(bytes.len() < bytes.capacity(), "the buffer exceeds deflate's worst case");
    let mut crc = Crc::new();
    crc.update(block);
    (bytes, crc)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn output_is_one_valid_stream_whatever_the_workers_and_write_sizes() {
        let mut random = fastrand::Rng::with_seed(1);
        for (size, alphabet) in [(0, 1), (1, 1), (BLOCK_BYTES, 255), (3 * BLOCK_BYTES + 17, 7)] {
            let input: Vec<u8> = (0..size).map(|_| random.u8(..=alphabet)).collect();
            let compress = |workers, write_size| {
                let mut gzip = ParallelGzip::with_workers(Vec::new(), workers).unwrap();
                input.chunks(write_size).for_each(|chunk| gzip.write_all(chunk).unwrap());
                gzip.finish().unwrap()
            };
            let compressed = compress(1, 1000);
            assert!(compressed == compress(5, 3 << 20));
            let mut output = Vec::new();
            flate2::read::GzDecoder::new(&compressed[..]).read_to_end(&mut output).unwrap();
            assert!(output == input);
        }
    }
}
