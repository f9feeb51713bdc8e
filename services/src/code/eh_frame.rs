//! The FDEs in a module's `.eh_frame`, which give the bounds of its functions also where it is stripped. Anyone but a
//! signal handler may call.

use std::ops::Range;

use caliper_core::descriptors;
use gimli::{
    BaseAddresses, CieOrFde, CommonInformationEntry, EhFrame, EhFrameHdr, EhFrameOffset, NativeEndian, UnwindSection,
};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};

/// A section, with its address in the process.
pub(super) type Section = (u64, std::borrow::Cow<'static, [u8]>);

/// The addresses of each function, sorted, from `.eh_frame_hdr` and `.eh_frame`.
pub(super) fn functions([(header_address, header), (address, frames)]: &[Section; 2]) -> Option<Vec<Range<u64>>> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(*header_address).set_eh_frame(*address);
    let header = EhFrameHdr::new(header, NativeEndian::default()).parse(&bases, 8).ok()?;
    let (table, frames) = (header.table()?, EhFrame::new(frames, NativeEndian::default()));
    let (mut rows, mut latest) = (table.iter(&bases), None::<CommonInformationEntry<_>>);
    let ranges = std::iter::from_fn(|| rows.next().ok()?).filter_map(|(_, pointer)| {
        // Nearly all FDEs share a few CIEs.
        let cie = |frames: &EhFrame<_>, bases: &_, offset: EhFrameOffset| match &latest {
            Some(known) if known.offset() == offset.0 => Ok(known.clone()),
            _ => frames.cie_from_offset(bases, offset).inspect(|read| latest = Some(read.clone())),
        };
        let entry = frames.fde_from_offset(&bases, table.pointer_to_offset(pointer).ok()?, cie);
        entry.ok().map(|entry| entry.initial_address()..entry.end_address()).filter(|range| !range.is_empty())
    });
    Some(ranges.collect())
}

/// Where the program's `.eh_frame` is by its file.
pub(super) fn of_program() -> Option<Range<u64>> {
    descriptors::at_start_up(|| {
        // SAFETY: the kernel lets nobody write to a program that runs.
        let map = unsafe { memmap2::Mmap::map(&std::fs::File::open("/proc/thread-self/exe").ok()?) }.ok()?;
        let file = ElfFile64::<object::NativeEndian>::parse(&*map).ok()?;
        file.section_by_name(".eh_frame").map(|section| section.address()..section.address() + section.size())
    })
}

/// Makes the `.eh_frame_hdr` that `gcc -static` leaves out: a sorted table of the FDEs in the `.eh_frame` at an address.
pub(super) fn header_for(address: u64, bytes: &[u8]) -> Vec<u8> {
    let frames = EhFrame::new(bytes, NativeEndian::default());
    let bases = BaseAddresses::default().set_eh_frame(address);
    let (mut entries, mut rows) = (frames.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(entry) = entry {
            rows.extend(
                entry.parse(EhFrame::cie_from_offset).map(|it| [it.initial_address(), address + it.offset() as u64]),
            );
        }
    }
    rows.sort_unstable();
    let numbers = [address, rows.len() as u64].into_iter().chain(rows.into_iter().flatten());
    // The version, and the encodings of the address, the count and the table.
    let start = [1, gimli::DW_EH_PE_udata8.0, gimli::DW_EH_PE_udata8.0, gimli::DW_EH_PE_udata8.0];
    start.into_iter().chain(numbers.flat_map(u64::to_ne_bytes)).collect()
}
