//! Finds credentials in files. What it returns and remembers never holds one.

mod rules;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};

use crate::base::error::{Context, Result};
use crate::base::files::shown;
use crate::base::tree::Content;
use crate::oci::{Digest, Image, Stamp, Store};

const CHUNK_BYTES: usize = 1 << 20;
/// Compiled programs (ELF, Mach-O, Java, WebAssembly, static libraries), and then zip, zstd and xz.
const UNSCANNED_MAGIC: [&[u8]; 8] = [
    b"\x7fELF",
    b"\xcf\xfa\xed\xfe",
    b"\xca\xfe\xba\xbe",
    b"\0asm",
    b"!<arch>\n",
    b"PK\x03\x04",
    b"\x28\xb5\x2f\xfd",
    b"\xfd7zXZ\0",
];
const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
const TAR_MAGIC: (usize, &[u8]) = (257, b"ustar");
/// A `.tar.gz` is two. What lies deeper is not unpacked by a build either.
const DEEPEST_ARCHIVE: usize = 2;

/// What is shipped of one of the user's files.
#[derive(Clone)]
pub struct UserFile {
    pub path: PathBuf,
    pub content: Content,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Credential {
    pub rule: String,
    pub line: usize,
    /// Of the secret without its white space, so that line ends do not matter.
    fingerprint: Digest,
}

impl Credential {
    pub fn may_be_test_key(&self) -> bool {
        rules::may_be_test_key(&self.rule)
    }

    pub fn is_among(&self, others: &[Self]) -> bool {
        others.iter().any(|other| other.fingerprint == self.fingerprint)
    }
}

/// The files that hold credentials, each with those. With a store, files that have not changed are not read.
pub fn find<'a>(files: &'a [UserFile], store: Option<&Store>) -> Result<Vec<(&'a UserFile, Vec<Credential>)>> {
    let key = store.filter(|_| !files.is_empty()).and_then(|store| Some((store, ("credentials", identity(files)?))));
    let found = match key.as_ref().and_then(|(store, key)| store.recall(key)) {
        Some(found) => found,
        None => {
            let found = scan_all(files)?;
            key.iter().try_for_each(|(store, key)| store.remember(key, &found))?;
            found
        }
    };
    Ok(found.into_iter().map(|(position, credentials): (usize, _)| (&files[position], credentials)).collect())
}

/// Every credential in an image's settings and layers, its base's among them.
pub fn find_in_image(image: &Image, store: &Store) -> Result<Vec<Credential>> {
    let mut found = scan_stream("", &mut image.config.as_bytes(), 0).or_environment("cannot read an image")?;
    for layer in &image.layers {
        let key = ("credentials in layer", rules::edition(), layer.diff_id);
        let in_layer = match store.recall(&key) {
            Some(known) => known,
            None => File::open(store.blob_path(&layer.digest))
                .and_then(|mut blob| scan_stream("", &mut blob, DEEPEST_ARCHIVE))
                .or_environment(format_args!("cannot read the layer {}", layer.digest))?,
        };
        store.remember(&key, &in_layer)?;
        found.extend(in_layer);
    }
    Ok(found)
}

/// Takes out of `credentials` the test keys that the file also has in git's latest commit.
pub fn drop_committed_keys(path: &Path, credentials: &mut Vec<Credential>) -> Result<()> {
    if !credentials.iter().any(Credential::may_be_test_key) {
        return Ok(());
    }
    let Some(content) = committed_content(path) else { return Ok(()) };
    let committed = scan(&UserFile { path: path.to_owned(), content })?;
    credentials.retain(|one| !(one.may_be_test_key() && one.is_among(&committed)));
    Ok(())
}

fn committed_content(path: &Path) -> Option<Content> {
    let path = path.canonicalize().ok()?;
    let mut git = Command::new("git");
    git.args(["cat-file", "blob", &format!("HEAD:./{}", path.file_name()?.to_str()?)]);
    let output = git.current_dir(path.parent()?).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| Content::Memory(output.stdout.into()))
}

/// `None` if some file is too new for its stamp to prove anything.
fn identity(files: &[UserFile]) -> Option<Digest> {
    let of_file = |file: &UserFile| match &file.content {
        Content::Memory(bytes) => Some(Digest::of_value(&(&file.path, Digest::of(bytes)))),
        Content::Disk { path, .. } => Some(Digest::of_value(&(path, Stamp::of(path).ok().filter(Stamp::is_settled)?))),
    };
    Some(Digest::of_value(&(rules::edition(), files.iter().map(of_file).collect::<Option<Vec<_>>>()?)))
}

/// On every core. Returns the position of each file that holds any.
fn scan_all(files: &[UserFile]) -> Result<Vec<(usize, Vec<Credential>)>> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut found = Vec::new();
        loop {
            let position = next.fetch_add(1, Ordering::Relaxed);
            let Some(file) = files.get(position) else { return Ok(found) };
            found.extend(Some((position, scan(file)?)).filter(|(_, credentials)| !credentials.is_empty()));
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from).min(files.len());
    let parts: Result<Vec<_>> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join().expect("a scan does not panic")).collect()
    });
    let mut found = parts?.concat();
    found.sort_by_key(|(position, _)| *position);
    Ok(found)
}

fn scan(file: &UserFile) -> Result<Vec<Credential>> {
    scan_stream(&file.path.to_string_lossy(), &mut file.content.open()?, DEEPEST_ARCHIVE)
        .or_input(format_args!("cannot read {}", shown(&file.path)))
}

/// Opens archives within archives to `depth`.
fn scan_stream(name: &str, reader: &mut dyn Read, depth: usize) -> io::Result<Vec<Credential>> {
    let mut head = Vec::new();
    reader.take(rules::BYTES_AFTER_A_KEY as u64).read_to_end(&mut head)?;
    let is_tar = head.get(TAR_MAGIC.0..).is_some_and(|rest| rest.starts_with(TAR_MAGIC.1));
    if UNSCANNED_MAGIC.iter().any(|magic| head.starts_with(magic)) {
        Ok(Vec::new())
    } else if is_der_key(&head) {
        Ok(vec![Credential { rule: "der-private-key".into(), line: 1, fingerprint: Digest::of(&head) }])
    } else if depth > 0 && head.starts_with(GZIP_MAGIC) {
        scan_stream(name, &mut UntilDamage(MultiGzDecoder::new(head.chain(reader))), depth - 1)
    } else if depth > 0 && is_tar {
        let mut found = Vec::new();
        for mut entry in tar::Archive::new(head.chain(reader)).entries()?.map_while(Result::ok) {
            let name = entry.path()?.to_string_lossy().into_owned();
            found.extend(scan_stream(&name, &mut entry, depth - 1)?);
        }
        Ok(found)
    } else {
        scan_text(name, head, reader)
    }
}

/// A test's data may be a broken archive on purpose. Nobody can unpack more of it than this does.
struct UntilDamage<R>(R);

impl<R: Read> Read for UntilDamage<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(self.0.read(buffer).unwrap_or(0))
    }
}

fn scan_text(name: &str, mut chunk: Vec<u8>, rest: &mut dyn Read) -> io::Result<Vec<Credential>> {
    let (mut found, mut line) = (Vec::new(), 1);
    loop {
        rest.take((CHUNK_BYTES - chunk.len()) as u64).read_to_end(&mut chunk)?;
        // What starts near the end of a chunk is found whole in the next.
        let is_last = chunk.len() < CHUNK_BYTES;
        let done = if is_last { chunk.len() } else { CHUNK_BYTES - 2 * rules::BYTES_AFTER_A_KEY };
        let mut counted = 0;
        for rules::Match { rule, place } in rules::search(name, &chunk) {
            let start = place.start.min(done);
            line += memchr::memchr_iter(b'\n', &chunk[counted..start]).count();
            counted = start;
            let secret: Vec<u8> = chunk[place].iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
            found.push(Credential { rule: rule.to_owned(), line, fingerprint: Digest::of(secret) });
        }
        if is_last {
            return Ok(found);
        }
        line += memchr::memchr_iter(b'\n', &chunk[counted..done]).count();
        chunk.drain(..done);
    }
}

/// PKCS #1, #8 and #12 and SEC 1 are each one sequence that starts with a small version number. A certificate's does not.
fn is_der_key(head: &[u8]) -> bool {
    let (length, body) = match head {
        [0x30, 0x82, high, low, body @ ..] => (4 + u64::from(u16::from_be_bytes([*high, *low])), body),
        [0x30, 0x81, length, body @ ..] => (3 + u64::from(*length), body),
        [0x30, length, body @ ..] => (2 + u64::from(*length), body),
        _ => return false,
    };
    length == head.len() as u64 && matches!(body, [0x02, 0x01, 0 | 1 | 3, ..])
}
