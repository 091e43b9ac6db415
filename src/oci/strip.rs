//! Takes the debug sections out of a program or library. Nothing that is loaded moves, and every symbol stays.

use elf::endian::LittleEndian;
use elf::file::Class;
use elf::section::SectionHeader;
use elf::{ElfBytes, abi};

/// Where a 64-bit file's header has the offset of the section headers, and where those have their own offset and size.
const TABLE_OFFSET: usize = 0x28;
const SECTION_OFFSET: usize = 0x18;
const SECTION_SIZE: usize = 0x20;
const ALIGNMENT: usize = 8;

/// `None` if it has none, or is not laid out as linkers do it, with those after all that is loaded.
pub fn without_debug_sections(file: &[u8]) -> Option<Vec<u8>> {
    let parsed = ElfBytes::<LittleEndian>::minimal_parse(file).ok().filter(|it| it.ehdr.class == Class::ELF64)?;
    let (Some(sections), Some(names)) = parsed.section_headers_with_strtab().ok()? else { return None };
    let is_debug = |section: &SectionHeader| {
        section.sh_flags & u64::from(abi::SHF_ALLOC) == 0
            && names.get(section.sh_name as usize).is_ok_and(|name| name.starts_with(".debug_"))
    };
    let cut = sections.iter().filter(is_debug).map(|section| section.sh_offset).min()?;
    let is_before_cut = |start: u64, size: u64| start.saturating_add(size) <= cut;
    let program_headers = u64::from(parsed.ehdr.e_phentsize) * u64::from(parsed.ehdr.e_phnum);
    if !is_before_cut(parsed.ehdr.e_phoff, program_headers)
        || !parsed.segments()?.iter().all(|segment| is_before_cut(segment.p_offset, segment.p_filesz))
    {
        return None;
    }

    let header_size = usize::from(parsed.ehdr.e_shentsize);
    let mut table = file.get(parsed.ehdr.e_shoff as usize..)?.get(..sections.len() * header_size)?.to_vec();
    let mut smaller = file.get(..cut as usize)?.to_vec();
    // A debug section stays in the table, empty, because symbols name sections by their number.
    for (section, header) in sections.iter().zip(table.chunks_mut(header_size)) {
        if section.sh_offset < cut || section.sh_type == abi::SHT_NOBITS {
            continue;
        }
        let content = if is_debug(&section) {
            &[]
        } else {
            file.get(section.sh_offset as usize..)?.get(..section.sh_size as usize)?
        };
        smaller.resize(smaller.len().next_multiple_of(ALIGNMENT), 0);
        set(header, SECTION_OFFSET, smaller.len());
        set(header, SECTION_SIZE, content.len());
        smaller.extend_from_slice(content);
    }
    let table_offset = smaller.len().next_multiple_of(ALIGNMENT);
    smaller.resize(table_offset, 0);
    set(&mut smaller, TABLE_OFFSET, table_offset);
    smaller.extend(table);
    Some(smaller)
}

fn set(header: &mut [u8], field: usize, value: usize) {
    header[field..field + 8].copy_from_slice(&(value as u64).to_le_bytes());
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    fn symbols(file: &[u8]) -> Vec<(String, u64)> {
        let (table, names) = ElfBytes::<LittleEndian>::minimal_parse(file).unwrap().symbol_table().unwrap().unwrap();
        table.iter().map(|symbol| (names.get(symbol.st_name as usize).unwrap().into(), symbol.st_value)).collect()
    }

    #[test]
    fn a_program_shrinks_and_keeps_every_symbol() {
        let whole = std::fs::read(std::env::current_exe().unwrap()).unwrap();
        let smaller = without_debug_sections(&whole).unwrap();
        assert!(smaller.len() < whole.len() - (1 << 20));
        assert!(symbols(&smaller) == symbols(&whole));
        assert!(without_debug_sections(b"#!/bin/sh").is_none());
        assert!(without_debug_sections(&whole[..whole.len() / 2]).is_none());
    }
}
