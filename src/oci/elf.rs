//! What the dynamic loader will want to know about an ELF file, read without loading all of it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use elf::endian::AnyEndian;
use elf::gnu_symver::{VerDefIterator, VerNeedIterator};
use elf::string_table::StringTable;
use elf::{ElfStream, ParseError, abi};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Elf {
    pub is_amd64: bool,
    /// The loader, for a dynamically linked program.
    pub interpreter: Option<String>,
    /// Each needed library, with the symbol versions wanted from it.
    pub needs: BTreeMap<String, Vec<String>>,
    pub search_path: Vec<String>,
    pub versions: Vec<String>,
}

impl Elf {
    /// `None` for anything that is not a well-formed ELF file.
    pub fn read(path: &Path) -> Option<Self> {
        let mut file = File::open(path).ok()?;
        let mut magic = [0; 4];
        file.read_exact(&mut magic).ok()?;
        (magic == abi::ELFMAGIC).then(|| Self::parse(file).ok())?
    }

    /// The folders that this file asks the loader to search, given the folder that it is in.
    pub fn search_folders(&self, origin: &str) -> impl Iterator<Item = String> {
        self.search_path.iter().map(move |entry| entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin))
    }

    fn parse(file: File) -> Result<Self, ParseError> {
        let mut stream = ElfStream::<AnyEndian, _>::open_stream(file)?;
        let (endian, class) = (stream.ehdr.endianness, stream.ehdr.class);
        let mut elf = Self { is_amd64: stream.ehdr.e_machine == abi::EM_X86_64, ..Self::default() };

        let sections = stream.section_headers().clone();
        let section = |kind| sections.iter().find(|section| section.sh_type == kind);
        // A file of debug symbols keeps the headers of these sections, but not their type or data.
        let Some(strings) = section(abi::SHT_DYNAMIC).and_then(|dynamic| sections.get(dynamic.sh_link as usize)) else {
            return Ok(elf);
        };
        if let Some(segment) = stream.segments().iter().find(|segment| segment.p_type == abi::PT_INTERP).copied() {
            elf.interpreter = Some(StringTable::new(stream.segment_data(&segment)?).get(0)?.to_owned());
        }
        let strings = stream.section_data(strings)?.0.to_vec();
        let text = |offset: u64| StringTable::new(&strings).get(offset as usize).map(str::to_owned);

        for entry in stream.dynamic()?.into_iter().flatten() {
            match entry.d_tag {
                abi::DT_NEEDED => drop(elf.needs.insert(text(entry.d_val())?, Vec::new())),
                abi::DT_RPATH | abi::DT_RUNPATH => {
                    elf.search_path.extend(text(entry.d_val())?.split(':').map(str::to_owned));
                }
                _ => {}
            }
        }
        if let Some(section) = section(abi::SHT_GNU_VERNEED) {
            let (data, _) = stream.section_data(section)?;
            for (library, wanted) in VerNeedIterator::new(endian, class, section.sh_info.into(), 0, data) {
                let required = wanted.filter(|version| version.vna_flags & abi::VER_FLG_WEAK == 0);
                let versions = required.map(|version| text(version.vna_name.into())).collect::<Result<_, _>>()?;
                elf.needs.insert(text(library.vn_file.into())?, versions);
            }
        }
        if let Some(section) = section(abi::SHT_GNU_VERDEF) {
            let (data, _) = stream.section_data(section)?;
            for (_, mut names) in VerDefIterator::new(endian, class, section.sh_info.into(), 0, data) {
                elf.versions.extend(names.next().map(|name| text(name.vda_name.into())).transpose()?);
            }
        }
        Ok(elf)
    }
}
