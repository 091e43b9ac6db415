//! The short form of a service's volume: `[SOURCE:]TARGET[:OPTIONS]`.

use crate::base::tree;
use crate::base::yaml::Node;

pub struct ShortVolume<'a> {
    pub source: Option<&'a str>,
    pub target: &'a str,
    pub options: &'a str,
}

impl<'a> ShortVolume<'a> {
    pub fn parse(text: &'a str) -> Result<Self, &'static str> {
        let (mut parts, mut start) = (Vec::new(), 0);
        for (colon, _) in text.match_indices(':') {
            // A lone letter before a colon is a Windows drive.
            if colon != start + 1 || !text.as_bytes()[start].is_ascii_alphabetic() {
                parts.push(&text[start..colon]);
                start = colon + 1;
            }
        }
        parts.push(&text[start..]);
        match parts[..] {
            _ if parts.contains(&"") => Err("a part of this volume is empty"),
            [target] => Ok(Self { source: None, target, options: "" }),
            [source, target] => Ok(Self { source: Some(source), target, options: "" }),
            [source, target, options] => Ok(Self { source: Some(source), target, options }),
            _ => Err("this volume has too many colons"),
        }
    }

    /// The source, unless it is a volume's name.
    pub fn host_path(&self) -> Option<&'a str> {
        let is_path =
            |source: &&str| source.starts_with('.') || source.contains(':') || super::host::is_absolute(source);
        self.source.filter(is_path)
    }

    pub fn is_read_only(&self) -> bool {
        self.options.rsplit(',').find(|option| ["ro", "rw"].contains(option)) == Some("ro")
    }
}

/// Where an entry of either form is mounted, as that is spelt.
pub fn written_target(entry: &Node) -> Option<String> {
    entry.text_at("target").or_else(|| Some(ShortVolume::parse(entry.as_text()?).ok()?.target)).map(str::to_owned)
}

pub fn target(entry: &Node) -> Option<String> {
    written_target(entry).map(|written| tree::normalise(&written).unwrap_or(written))
}
