//! Gzip on every core. Each block of a fixed size is a gzip member of its own, so the bytes do not depend on how
//! many cores there are. Nor do libdeflate's depend on the processor.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;

use libdeflater::{CompressionLvl, Compressor};

const BLOCK_BYTES: usize = 1 << 20;
/// Past this, the one thread that reads and hashes cannot keep the others busy.
const MAX_WORKERS: usize = 12;

/// One for the process: new threads for each layer would each keep memory of their own.
static POOL: LazyLock<Pool> =
    LazyLock::new(|| Pool::new(thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS)));

/// Each is one of libdeflate's levels.
#[derive(Clone, Copy, Default)]
pub enum Effort {
    /// For what changes from build to build.
    #[default]
    Least = 1,
    /// For packages, which are packed once: 4% smaller, for 40% more time.
    More = 2,
}

/// Goes to a worker and comes back, again and again, so that memory stays flat.
#[derive(Default)]
struct Block {
    input: Vec<u8>,
    /// Only its first `compressed` bytes count.
    output: Vec<u8>,
    compressed: usize,
    effort: Effort,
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
                    block.compress();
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
    effort: Effort,
    filling: Block,
    in_flight: VecDeque<Receiver<Block>>,
}

impl<W: Write> ParallelGzip<W> {
    pub fn new(out: W, effort: Effort) -> Self {
        Self::on(POOL.clone(), out, effort)
    }

    fn on(pool: Pool, out: W, effort: Effort) -> Self {
        Self { out, pool, effort, filling: Block::default(), in_flight: VecDeque::new() }
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.submit_block()?;
        while self.write_oldest()?.is_some() {}
        Ok(self.out)
    }

    fn submit_block(&mut self) -> io::Result<()> {
        let (reply, result) = channel();
        self.filling.effort = self.effort;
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
        self.out.write_all(&block.output[..block.compressed])?;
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
    fn compress(&mut self) {
        let mut compressor = Compressor::new(CompressionLvl::new(self.effort as i32).expect("that is a level"));
        self.output.resize(compressor.gzip_compress_bound(self.input.len()), 0);
        self.compressed =
            compressor.gzip_compress(&self.input, &mut self.output).expect("there is room for the worst case");
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn output_is_the_same_valid_gzip_whatever_the_workers_and_write_sizes() {
        let mut random = fastrand::Rng::with_seed(1);
        for (size, alphabet) in [(0, 1), (1, 1), (BLOCK_BYTES, 255), (3 * BLOCK_BYTES + 17, 7)] {
            let input: Vec<u8> = (0..size).map(|_| random.u8(..=alphabet)).collect();
            let compress = |workers, write_size| {
                let mut gzip = ParallelGzip::on(Pool::new(workers), Vec::new(), Effort::Least);
                input.chunks(write_size).for_each(|chunk| gzip.write_all(chunk).unwrap());
                gzip.finish().unwrap()
            };
            let compressed = compress(1, 1000);
            assert!(compressed == compress(5, 3 << 20));
            let mut output = Vec::new();
            flate2::read::MultiGzDecoder::new(&compressed[..]).read_to_end(&mut output).unwrap();
            assert!(output == input);
        }
    }
}
