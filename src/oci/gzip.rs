//! Gzip on every core. Blocks have a fixed size and share no state, so the bytes do not depend
//! on how many cores there are.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;

use flate2::{Compress, Compression, Crc, FlushCompress};

const BLOCK_BYTES: usize = 1 << 20;
const LEVEL: u32 = 2;
/// Past this, the one thread that reads and hashes cannot keep the others busy.
const MAX_WORKERS: usize = 12;
/// Deflate, with no name, no time and an unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const EMPTY_FINAL_BLOCK: [u8; 2] = [3, 0];

/// One for the process: new threads for each layer would each keep memory of their own.
static POOL: LazyLock<Pool> =
    LazyLock::new(|| Pool::new(thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS)));

/// Goes to a worker and comes back, again and again, so that memory stays flat.
#[derive(Default)]
struct Block {
    input: Vec<u8>,
    output: Vec<u8>,
    crc: Crc,
}

#[derive(Clone)]
struct Pool {
    jobs: Sender<(Block, Sender<Block>)>,
    workers: usize,
}

impl Pool {
    fn new(workers: usize) -> Self {
        let (jobs, queue) = channel::<(Block, Sender<Block>)>();
        let queue = Arc::new(Mutex::new(queue));
        for _ in 0..workers {
            let queue = queue.clone();
            let next_job = move || queue.lock().ok()?.recv().ok();
            thread::spawn(move || {
                while let Some((mut block, reply)) = next_job() {
                    block.deflate();
                    let _ = reply.send(block);
                }
            });
        }
        Self { jobs, workers }
    }
}

pub struct ParallelGzip<W> {
    out: W,
    pool: Pool,
    filling: Block,
    in_flight: VecDeque<Receiver<Block>>,
    crc: Crc,
}

impl<W: Write> ParallelGzip<W> {
    pub fn new(out: W) -> io::Result<Self> {
        Self::on(POOL.clone(), out)
    }

    fn on(pool: Pool, mut out: W) -> io::Result<Self> {
        out.write_all(&HEADER)?;
        Ok(Self { out, pool, filling: Block::default(), in_flight: VecDeque::new(), crc: Crc::new() })
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.submit_block()?;
        while self.write_oldest()?.is_some() {}
        self.out.write_all(&EMPTY_FINAL_BLOCK)?;
        self.out.write_all(&self.crc.sum().to_le_bytes())?;
        self.out.write_all(&self.crc.amount().to_le_bytes())?;
        Ok(self.out)
    }

    fn submit_block(&mut self) -> io::Result<()> {
        let (reply, result) = channel();
        self.pool.jobs.send((std::mem::take(&mut self.filling), reply)).map_err(io::Error::other)?;
        self.in_flight.push_back(result);
        if self.in_flight.len() > 2 * self.pool.workers + 1 {
            self.filling = self.write_oldest()?.unwrap_or_default();
        }
        Ok(())
    }

    /// Returns the block, ready to be filled again.
    fn write_oldest(&mut self) -> io::Result<Option<Block>> {
        let Some(result) = self.in_flight.pop_front() else { return Ok(None) };
        let mut block = result.recv().map_err(io::Error::other)?;
        self.crc.combine(&block.crc);
        self.out.write_all(&block.output)?;
        block.input.clear();
        Ok(Some(block))
    }
}

impl<W: Write> Write for ParallelGzip<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(BLOCK_BYTES - self.filling.input.len());
        self.filling.input.reserve_exact(BLOCK_BYTES - self.filling.input.len());
        self.filling.input.extend_from_slice(&bytes[..taken]);
        if self.filling.input.len() == BLOCK_BYTES {
            self.submit_block()?;
        }
        Ok(taken)
    }

    /// Cutting a block short here would make the output depend on the caller.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Block {
    /// A sync flush ends on a byte boundary, which lets blocks be joined into one stream.
    fn deflate(&mut self) {
        self.output.clear();
        self.output.reserve(self.input.len() + self.input.len() / 7 + 1024);
        let mut compress = Compress::new(Compression::new(LEVEL), false);
        compress
            .compress_vec(&self.input, &mut self.output, FlushCompress::Sync)
            .expect("a fresh stream accepts input");
        assert!(self.output.len() < self.output.capacity(), "the buffer exceeds deflate's worst case");
        self.crc.reset();
        self.crc.update(&self.input);
    }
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
                let mut gzip = ParallelGzip::on(Pool::new(workers), Vec::new()).unwrap();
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
