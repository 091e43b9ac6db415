//! Indexes the layers of an image that someone else built. They are listed, never unpacked.

use std::fs::File;
use std::io::{self, BufReader, Read};

use flate2::read::MultiGzDecoder;

use super::index::{self, Index, Node};
use super::{Image, Layer, Measured, Store};
use crate::base::error::{Context, Error, Result};
use crate::base::tree::{self, Access};

pub fn index(image: &Image, store: &Store) -> Result<Index> {
    let key = ("index", &image.layers);
    if let Some(index) = store.recall(&key) {
        return Ok(index);
    }
    let mut index = Index::default();
    for layer in &image.layers {
        if !apply(layer, &mut index, store).or_environment(format_args!("cannot read the layer {}", layer.digest))? {
            return Err(Error::environment(format!("the layer {} does not hold what its image says", layer.digest)));
        }
    }
    store.remember(&key, &index).map(|()| index)
}

/// Returns whether the layer's content matches its diff ID.
fn apply(layer: &Layer, index: &mut Index, store: &Store) -> io::Result<bool> {
    let blob = File::open(store.blob_path(&layer.digest))?;
    let mut archive = tar::Archive::new(BufReader::new(Measured::new(MultiGzDecoder::new(blob))));
    let mut upper = Index::default();
    for entry in archive.entries()? {
        let entry = entry?;
        let Some(path) = tree::normalise(&entry.path()?.to_string_lossy()) else { continue };
        match tree::split(&path) {
            (folder, ".wh..wh..opq") => remove_below(index, folder),
            (folder, name) if name.starts_with(".wh.") => {
                let deleted = tree::join(folder, &name[".wh.".len()..]);
                remove_below(index, &deleted);
                index.0.remove(&deleted);
            }
            _ => {
                index.0.remove(&path);
                upper.0.extend(node(&entry, &path)?.map(|node| (path, node)));
            }
        }
    }
    index.overlay(upper);
    let mut rest = archive.into_inner();
    io::copy(&mut rest, &mut io::sink())?;
    Ok(rest.into_inner().finish().1 == layer.diff_id)
}

fn node(entry: &tar::Entry<impl Read>, path: &str) -> io::Result<Option<Node>> {
    let header = entry.header();
    let access =
        Access { mode: header.mode()? & 0o7777, user: header.uid().unwrap_or(0), group: header.gid().unwrap_or(0) };
    Ok(if header.entry_type().is_symlink() {
        entry.link_name()?.map(|target| Node::Link(target.to_string_lossy().into()))
    } else if header.entry_type().is_dir() {
        (access != Access::ORDINARY).then_some(Node::Folder(access))
    } else {
        (access.mode & 0o111 != 0 || index::is_library(path)).then_some(Node::Opaque)
    })
}

fn remove_below(index: &mut Index, folder: &str) {
    let below = format!("{folder}/")..format!("{folder}0");
    index.0.extract_if(below, |_, _| true).for_each(drop);
}
