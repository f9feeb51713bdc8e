//! The objects that another process has loaded, by the kernel's list and by their headers in its memory. Only a tool calls.
//!
//! A tool has no use for its own modules. So it [`adopt`]s those of one process at a time, and then unwinds that one's
//! stacks and names its addresses as the library does for itself. Each file is read once, however many processes have it.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::path::PathBuf;

use caliper_core::lock::Lock;
use caliper_core::mappings::{self, MappedFile, Mapping};
use hashbrown::{HashMap, HashSet};
use libc::pid_t;
use memmap2::Mmap;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};
use object::{NativeEndian, Object, ObjectSection, ObjectSymbol};

use super::eh_frame::{self, Section};
use super::memory::{BLOCK, OtherStack, copy_from};
use super::modules::{self, Module};
use super::origin::{Origin, Stamp, open_regular};
use super::python::{Interpreter, Python};
use super::symbols::files::Elf;
use super::{rules, symbols};

const ENDIAN: NativeEndian = NativeEndian {};
const VDSO: &[u8] = b"[vdso]";
/// No more is read of a segment with notes, nor of one with `.eh_frame` whose file has gone.
const MOST_BYTES: [u64; 2] = [64 << 10, 1 << 30];

type Symbols = HashMap<&'static str, Range<u64>>;
type Segment = ProgramHeader64<NativeEndian>;

/// An ELF note.
#[derive(Debug)]
pub struct Note {
    /// Its name and its type.
    pub kind: (Vec<u8>, u32),
    /// Where its content is in the process.
    pub address: u64,
    pub content: Vec<u8>,
}

/// A program or a library in another process.
#[derive(Debug)]
pub struct Loaded {
    /// What the process knows its file as.
    pub path: PathBuf,
    pub notes: Vec<Note>,
    /// The vDSO has none.
    file: Option<MappedFile>,
    device: Vec<u8>,
    first_mapping: Range<usize>,
    bias: u64,
    segments: Vec<Segment>,
}

fn read(process: pid_t, address: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    let length = copy_from(process, address, &mut bytes)?;
    bytes.truncate(length);
    Ok(bytes)
}

fn of_type(segments: &[Segment], kind: elf::ProgramType) -> impl Iterator<Item = &Segment> {
    segments.iter().filter(move |segment| segment.p_type(ENDIAN) == kind)
}

fn notes_in(segment: &Segment, address: u64, bytes: &[u8]) -> Option<Vec<Note>> {
    let mut notes = NoteIterator::<FileHeader64<NativeEndian>>::new(ENDIAN, segment.p_align(ENDIAN), bytes).ok()?;
    let notes = std::iter::from_fn(|| notes.next().ok()?).map(|note| Note {
        kind: (note.name().to_vec(), note.n_type(ENDIAN).0),
        address: address + (note.desc().as_ptr().addr() - bytes.as_ptr().addr()) as u64,
        content: note.desc().to_vec(),
    });
    Some(notes.collect())
}

impl Loaded {
    /// `None` unless the dynamic linker has made the mapping. Programs also map ELF files to read them.
    fn new(process: pid_t, first: &Mapping<'_>, start: &[u8], all: &[Mapping<'_>]) -> Option<Loaded> {
        let segments = FileHeader64::<NativeEndian>::parse(start).ok()?.program_headers(ENDIAN, start).ok()?.to_vec();
        let lowest = of_type(&segments, elf::PT_LOAD).next()?;
        let bias =
            (first.range.start as u64).wrapping_sub(lowest.p_vaddr(ENDIAN).wrapping_sub(lowest.p_offset(ENDIAN)));
        let code = of_type(&segments, elf::PT_LOAD).find(|segment| segment.p_flags(ENDIAN).contains(elf::PF_X))?;
        let code = bias.wrapping_add(code.p_vaddr(ENDIAN)) as usize;
        let mapped = all.get(all.partition_point(|mapping| mapping.range.end <= code))?;
        (mapped.is_executable && mapped.range.contains(&code)).then_some(())?;
        let notes = of_type(&segments, elf::PT_NOTE).filter_map(|segment| {
            let address = bias.wrapping_add(segment.p_vaddr(ENDIAN));
            notes_in(segment, address, &read(process, address, segment.p_filesz(ENDIAN).min(MOST_BYTES[0])).ok()?)
        });
        let (notes, file) = (notes.flatten().collect(), first.file());
        let path = file.as_ref().map_or_else(|| "[vdso]".into(), |file| file.path.clone());
        let (device, first_mapping) = (first.identity.0.to_vec(), first.range.clone());
        Some(Loaded { path, notes, file, device, first_mapping, bias, segments })
    }

    fn build_id(&self) -> Option<&[u8]> {
        let is_id = |note: &&Note| note.kind.0 == elf::ELF_NOTE_GNU && note.kind.1 == elf::NT_GNU_BUILD_ID.0;
        self.notes.iter().find(is_id).map(|note| &note.content[..])
    }

    /// The segment that has an address of the file's own.
    fn segment_with(&self, address: u64) -> Option<&Segment> {
        of_type(&self.segments, elf::PT_LOAD).find(|it| address.wrapping_sub(it.p_vaddr(ENDIAN)) < it.p_filesz(ENDIAN))
    }

    /// Its file, which may have been deleted or be in a container.
    fn map_file(&self, process: pid_t) -> Option<(&'static [u8], Option<Stamp>)> {
        let (file, Range { start, end }) = (self.file.as_ref()?, &self.first_mapping);
        let mut in_root = std::ffi::OsString::from(format!("/proc/{process}/root"));
        in_root.push(&file.path);
        let others = [format!("/proc/{process}/exe"), format!("/proc/{process}/map_files/{start:x}-{end:x}")];
        [in_root.into()].into_iter().chain(others.map(PathBuf::from)).find_map(|path| {
            let (opened, stamp) = open_regular(&path)?;
            // SAFETY: at worst the tool ends by SIGBUS, if the file is cut short while it looks.
            let map = unsafe { Mmap::map(&opened) }.ok()?;
            let fits = match self.build_id() {
                Some(id) => symbols::files::has_id(&map, id),
                None => stamp.inode() == file.inode,
            };
            fits.then(|| (&**Box::leak(Box::new(map)), Some(stamp)))
        })
    }

    /// All of the vDSO, or of another object enough to unwind through it.
    fn copy_file(&self, process: pid_t) -> Option<Vec<u8>> {
        if self.file.is_none() {
            return read(process, self.first_mapping.start as u64, self.first_mapping.len() as u64).ok();
        }
        let segment = self.segment_with(of_type(&self.segments, elf::PT_GNU_EH_FRAME).next()?.p_vaddr(ENDIAN))?;
        let (offset, length) = segment.file_range(ENDIAN);
        let mut image = vec![0; offset.checked_add(length).filter(|end| *end < MOST_BYTES[1])? as usize];
        copy_from(process, self.bias.wrapping_add(segment.p_vaddr(ENDIAN)), &mut image[offset as usize..]).ok()?;
        Some(image)
    }

    fn frames(&self, image: &'static [u8]) -> Option<[Section; 2]> {
        let section = |address: u64| {
            let segment = self.segment_with(address)?;
            let bytes = segment.data(ENDIAN, image).ok()?.get((address - segment.p_vaddr(ENDIAN)) as usize..)?;
            Some((self.bias.wrapping_add(address), Cow::Borrowed(bytes)))
        };
        let Some(header) = of_type(&self.segments, elf::PT_GNU_EH_FRAME).next() else {
            let frames = Elf::parse(image)
                .ok()?
                .section_by_name(".eh_frame")
                .and_then(|it| Some((it.address(), it.data().ok()?)))?;
            let address = self.bias.wrapping_add(frames.0);
            return Some([(0, eh_frame::header_for(address, frames.1).into()), (address, frames.1.into())]);
        };
        let (address, header) = (header.p_vaddr(ENDIAN), section(header.p_vaddr(ENDIAN))?);
        let distance = rules::frames_address(&header.1)?.wrapping_sub(header.1.as_ptr() as u64);
        Some([header, section(address.wrapping_add(distance))?])
    }

    /// Its file or a copy, which is made once for all processes.
    fn image(&self, process: pid_t) -> (&'static [u8], Option<Stamp>) {
        type Images = HashMap<(Vec<u8>, Option<u64>, Option<Vec<u8>>), (&'static [u8], Option<Stamp>)>;
        static IMAGES: Lock<Option<Images>> = Lock::new(None);
        let key = (self.device.clone(), self.file.as_ref().map(|file| file.inode), self.build_id().map(<[u8]>::to_vec));
        let find =
            || self.map_file(process).unwrap_or_else(|| (self.copy_file(process).unwrap_or_default().leak(), None));
        *IMAGES.lock().get_or_insert_default().entry(key).or_insert_with(find)
    }

    fn range(&self) -> Range<usize> {
        let ends = of_type(&self.segments, elf::PT_LOAD).map(|it| it.p_vaddr(ENDIAN).wrapping_add(it.p_memsz(ENDIAN)));
        self.first_mapping.start..self.bias.wrapping_add(ends.max().unwrap_or(0)) as usize
    }

    /// Those of the names that it exports which may be Python's, with their addresses in its file.
    fn python_symbols(&self, process: pid_t) -> &'static Symbols {
        static KNOWN: Lock<Option<HashMap<usize, &'static Symbols>>> = Lock::new(None);
        let (image, _) = self.image(process);
        let read = || {
            let file = Elf::parse(image).ok();
            let all = file.iter().flat_map(Object::dynamic_symbols).filter(ObjectSymbol::is_definition);
            let all = all.filter_map(|it| Some((it.name().ok()?, it.address()..it.address().wrapping_add(it.size()))));
            let is_wanted = |name: &str| Interpreter::PREFIXES.iter().any(|start| name.starts_with(start));
            &*Box::leak(Box::new(all.filter(|(name, _)| is_wanted(name)).collect()))
        };
        KNOWN.lock().get_or_insert_default().entry(image.as_ptr().addr()).or_insert_with(read)
    }

    fn module(&self, process: pid_t) -> Module {
        let ((image, stamp), build_id) = (self.image(process), self.build_id().map(<[u8]>::to_vec));
        let mut origin = Origin::without_file(self.path.clone());
        origin.stamp = stamp;
        Module::foreign((self.range(), self.bias as usize), origin, build_id, image, self.frames(image))
    }
}

/// The objects of the process that has a thread, sorted by address. `list` is the text of its `maps`. It fails if the
/// system does not let the caller read that process's memory.
pub fn objects(process: pid_t, list: &[u8]) -> io::Result<Vec<Loaded>> {
    let all: Vec<_> = mappings::all(list).collect();
    let with_code: HashSet<_> = all.iter().filter(|mapping| mapping.is_executable).map(|it| it.identity).collect();
    let is_file = |mapping: &Mapping<'_>| mapping.name.starts_with(b"/") && with_code.contains(&mapping.identity);
    let mut objects = Vec::new();
    for first in all.iter().filter(|mapping| mapping.offset == 0 && (is_file(mapping) || mapping.name == VDSO)) {
        match read(process, first.range.start as u64, BLOCK) {
            Ok(start) => objects.extend(Loaded::new(process, first, &start, &all)),
            Err(error) if error.raw_os_error() == Some(libc::EFAULT) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(objects)
}

/// The Python among the objects of the process that has a thread, or why it cannot be read.
pub fn python(process: pid_t, objects: &[Loaded]) -> Option<Result<Python, String>> {
    // The program has the lowest addresses, and so its copy of a library's variable comes first.
    let exported = Vec::from_iter(objects.iter().map(|object| (object.bias, object.python_symbols(process))));
    let symbol = |name: &str| {
        let (bias, own) = exported.iter().find_map(|(bias, symbols)| Some((bias, symbols.get(name)?)))?;
        Some(bias.wrapping_add(own.start)..bias.wrapping_add(own.end))
    };
    let files = objects.iter().map(|it| (it.path.file_name().unwrap_or_default().as_encoded_bytes(), it.range()));
    Some(Interpreter::find(symbol, &mut OtherStack::of(process))?.map(|interpreter| Python::new(interpreter, files)))
}

/// From now on, all addresses are those of the process that has a thread.
pub fn adopt(process: pid_t, objects: &[Loaded]) {
    modules::adopt(objects.iter().map(|object| object.module(process)));
    symbols::forget_addresses();
}
