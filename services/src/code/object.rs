//! An executable or library as the dynamic linker has it in memory.

use std::ffi::{CStr, c_int, c_void};
use std::hash::BuildHasher;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicPtr, Ordering};

use caliper_core::{cpu, os};
use foldhash::fast::FixedState;
use hashbrown::HashSet;
use object::elf::{self, Dyn64, Rela64, Sym64};
use object::read::elf::NoteIterator;
use object::{NativeEndian, read::elf::Dyn};

const ENDIAN: NativeEndian = NativeEndian {};

/// It cannot be unloaded while [`each`] runs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Object<'a> {
    /// What is added to the addresses in its file.
    pub bias: usize,
    /// Its path, which is empty for the executable.
    pub name: &'a [u8],
    headers: &'a [libc::Elf64_Phdr],
}

/// The objects that the child of a `fork` has from its parent. Another thread there may have had the dynamic linker's
/// lock, which then stays taken. So the child does not ask for it before it has loaded or unloaded a library itself.
#[derive(Debug)]
pub struct Inherited {
    /// Each with the bytes of its name.
    objects: Vec<(Object<'static>, Vec<u8>)>,
    changes: u64,
    /// See [`chain`].
    chain: (usize, usize),
}

static INHERITED: AtomicPtr<Inherited> = AtomicPtr::new(std::ptr::null_mut());

/// `struct r_debug`, by which the dynamic linker tells debuggers of the objects.
#[repr(C)]
struct Rendezvous {
    _version: c_int,
    first: *const LinkMap,
    _breakpoint: usize,
    _state: c_int,
    linker_bias: usize,
}

/// The start of `struct link_map`, up to the next entry.
#[repr(C)]
struct LinkMap([usize; 3], *const LinkMap);

unsafe extern "C" {
    static _r_debug: Rendezvous;
}

/// Where the dynamic linker is, or 0 in a static program. `AT_BASE` is also 0 if the program was its argument.
pub(super) fn linker_bias() -> usize {
    // SAFETY: the field is set before any code of ours runs.
    unsafe { _r_debug.linker_bias }
}

/// The length of the dynamic linker's list for debuggers, and its last entry.
fn chain() -> (usize, usize) {
    // SAFETY: the list is changed only by `dlopen` and `dlclose`, and ends with null.
    let entries = unsafe { std::iter::successors(_r_debug.first.as_ref(), |entry| entry.1.as_ref()) };
    entries.fold((0, 0), |(count, _), entry| (count + 1, std::ptr::from_ref(entry).addr()))
}

impl Inherited {
    /// Before a `fork`.
    pub fn now() -> Inherited {
        let (mut objects, mut changes) = (Vec::new(), 0);
        each(|object: Object<'static>, count| {
            let name = object.owned_name();
            // SAFETY: the bytes are kept beside the object, and do not move with their vector.
            objects.push((Object { name: unsafe { &*std::ptr::from_ref(&name[..]) }, ..object }, name));
            changes = count;
            ControlFlow::Continue(())
        });
        Inherited { objects, changes, chain: (0, 0) }
    }

    /// In the child.
    pub fn adopt(self) {
        INHERITED.store(Box::leak(Box::new(Inherited { chain: chain(), ..self })), Ordering::SeqCst);
    }

    fn unchanged() -> Option<&'static Inherited> {
        // SAFETY: it is null or leaked.
        let inherited = unsafe { INHERITED.load(Ordering::SeqCst).as_ref() }?;
        if inherited.chain != chain() {
            Inherited::forget();
        }
        Some(inherited).filter(|_| !INHERITED.load(Ordering::SeqCst).is_null())
    }

    /// The process is about to load or unload a library, so the lock is in order.
    pub(super) fn forget() {
        INHERITED.store(std::ptr::null_mut(), Ordering::SeqCst);
    }
}

/// Calls `act` with each object in the order of loading, and with a count of the loads and unloads so far.
///
/// It holds a lock of the dynamic linker, which the same thread may take again.
fn each<'a>(mut act: impl FnMut(Object<'a>, u64) -> ControlFlow<()>) {
    if let Some(inherited) = Inherited::unchanged() {
        let mut objects =
            inherited.objects.iter().filter(|(object, _)| os::is_readable(object.headers.as_ptr().addr()));
        _ = objects.try_for_each(|(object, _)| act(*object, inherited.changes));
        return;
    }
    type Act<'a, 'b> = &'b mut dyn FnMut(Object<'a>, u64) -> ControlFlow<()>;
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, act: *mut c_void) -> c_int {
        // SAFETY: the dynamic linker passes a valid description, and the pointer that it was given.
        unsafe {
            let headers = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            let name = (*info).dlpi_name.as_ref().map_or(&[][..], |name| CStr::from_ptr(name).to_bytes());
            let object = Object { bias: (*info).dlpi_addr as usize, name, headers };
            (*act.cast::<Act>())(object, (*info).dlpi_adds + (*info).dlpi_subs).is_break().into()
        }
    }
    let mut act: Act = &mut act;
    // SAFETY: `visit` takes the pointer for what it is.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut act).cast()) };
}

/// Calls `act` under the dynamic linker's lock, with the count of loads and unloads and a way to list the objects.
pub(super) fn with_all(mut act: impl for<'a> FnMut(u64, &dyn Fn() -> Vec<Object<'a>>)) {
    let list = || {
        let mut all = Vec::new();
        each(|object, _| {
            all.push(object);
            ControlFlow::Continue(())
        });
        all
    };
    each(|_, changes| {
        act(changes, &list);
        ControlFlow::Break(())
    });
}

/// The address of a function, and the soname of the first object that defines it. Unlike `dlsym`, this also looks
/// into libraries that were loaded with `RTLD_LOCAL`.
pub fn definition(function: &str) -> Option<(usize, String)> {
    let mut found = None;
    each(|object, _| {
        found = object.tables().and_then(|tables| {
            let name = tables.own_name.and_then(|start| CStr::from_bytes_until_nul(tables.strings.get(start..)?).ok());
            Some((
                tables.function(function.as_bytes())?,
                name.unwrap_or(c"the program itself").to_string_lossy().into_owned(),
            ))
        });
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    found
}

/// Whether any object, other than this library, calls a function of another whose name starts like this.
pub fn is_imported(start: &str) -> bool {
    let mut is_found = false;
    each(|object, _| {
        let others = object.tables().filter(|_| !object.range().contains(&(is_imported as *const ()).addr()));
        is_found = others.is_some_and(|tables| tables.imports(start));
        if is_found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    is_found
}

/// An entry of an object's table of addresses that leads to a function of some other.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot<'a> {
    pub address: usize,
    pub name: &'a [u8],
    /// Whether it may stay null.
    pub is_weak: bool,
}

/// For each slot of an object, a hash of its name and its position among the relocations. Services add their hooks one
/// after the other, and a large program has too many names to read them again each time.
#[derive(Debug, Default)]
pub(super) struct SlotIndex(Vec<(u32, u32)>);

impl SlotIndex {
    /// All names of MPI have the same, since one hook stands for them.
    pub fn hash(name: &[u8]) -> u32 {
        if is_of_mpi(name) { 0 } else { FixedState::default().hash_one(name) as u32 }
    }
}

/// Whether a name starts like those of MPI and its profiling interface, in C or Fortran.
pub(super) fn is_of_mpi(name: &[u8]) -> bool {
    [&b"MPI_"[..], b"PMPI_", b"mpi_", b"pmpi_", b"pmpir_"].iter().any(|start| name.starts_with(start))
}

impl<'a> Object<'a> {
    fn segments(self, kind: u32) -> impl Iterator<Item = Range<usize>> + use<'a> {
        let of_kind = self.headers.iter().filter(move |header| header.p_type == kind);
        of_kind.map(move |header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            start..start + header.p_memsz as usize
        })
    }

    /// A copy of its path, made without `memcpy`. The dynamic linker keeps the first paths after its own variables,
    /// where QEMU 7 with large pages lets no instruction of SVE read.
    pub fn owned_name(self) -> Vec<u8> {
        self.name.iter().map(|&byte| std::hint::black_box(byte)).collect()
    }

    /// The name of its file, without the folder.
    pub fn file(self) -> &'a [u8] {
        self.name.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    /// The addresses that it takes up.
    pub fn range(self) -> Range<usize> {
        self.segments(libc::PT_LOAD)
            .reduce(|all, next| all.start.min(next.start)..all.end.max(next.end))
            .unwrap_or(0..0)
    }

    /// The part that the dynamic linker makes read-only once it has filled it in.
    pub fn protected_range(self) -> Range<usize> {
        let page = os::page_size() as usize;
        self.segments(libc::PT_GNU_RELRO)
            .next()
            .map_or(0..0, |range| range.start / page * page..range.end / page * page)
    }

    /// The bytes from an address to the end of its segment.
    pub fn bytes_from(self, address: usize) -> Option<&'a [u8]> {
        let segment = self.segments(libc::PT_LOAD).find(|segment| segment.contains(&address))?;
        // SAFETY: the segment is mapped.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, segment.end - address) })
    }

    /// The bytes of each segment of a kind.
    pub fn contents(self, kind: u32) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.segments(kind).filter_map(move |range| self.bytes_from(range.start)?.get(..range.len()))
    }

    /// What the linker has given it to tell it from other builds.
    pub fn build_id(self) -> Option<&'a [u8]> {
        self.contents(libc::PT_NOTE).find_map(|bytes| {
            let notes = NoteIterator::<elf::FileHeader64<NativeEndian>>::new(ENDIAN, 4, bytes).ok()?;
            let mut notes = notes.map_while(Result::ok);
            let note =
                notes.find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(ENDIAN) == elf::NT_GNU_BUILD_ID);
            note.map(|note| note.desc())
        })
    }

    /// The tables by which the dynamic linker binds it.
    pub fn tables(self) -> Option<Tables<'a>> {
        let entries: &[Dyn64<NativeEndian>] = items(self.contents(libc::PT_DYNAMIC).next()?);
        let value = |tag| {
            let mut given = entries.iter().take_while(|entry| entry.d_tag(ENDIAN) != elf::DT_NULL);
            given.find(|entry| entry.d_tag(ENDIAN) == tag).map(|entry| entry.d_val(ENDIAN) as usize)
        };
        // Some dynamic linkers add the bias to these entries, and some do not.
        let table = |tag| value(tag).and_then(|at| self.bytes_from(at).or(self.bytes_from(at.wrapping_add(self.bias))));
        let sized = |tag, size| Some(items(table(tag)?.get(..value(size)?)?));
        Some(Tables {
            bias: self.bias,
            strings: table(elf::DT_STRTAB)?,
            own_name: value(elf::DT_SONAME),
            symbols: items(table(elf::DT_SYMTAB)?),
            versions: table(elf::DT_VERSYM).map_or(&[], items),
            gnu_hash: table(elf::DT_GNU_HASH).map(items),
            hash: table(elf::DT_HASH).map(items),
            relocations: [sized(elf::DT_JMPREL, elf::DT_PLTRELSZ), sized(elf::DT_RELA, elf::DT_RELASZ)],
        })
    }
}

fn items<T: object::Pod>(bytes: &[u8]) -> &[T] {
    object::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(items, _)| items)
}

/// Where a table's length is not given, it reaches to the end of its segment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tables<'a> {
    bias: usize,
    strings: &'a [u8],
    /// Where its soname is in the strings.
    own_name: Option<usize>,
    symbols: &'a [Sym64<NativeEndian>],
    versions: &'a [u16],
    gnu_hash: Option<&'a [u32]>,
    hash: Option<&'a [u32]>,
    relocations: [Option<&'a [Rela64<NativeEndian>]>; 2],
}

impl<'a> Tables<'a> {
    fn name(self, symbol: usize) -> Option<&'a [u8]> {
        let start = self.symbols.get(symbol)?.st_name.get(ENDIAN) as usize;
        CStr::from_bytes_until_nul(self.strings.get(start..)?).ok().map(CStr::to_bytes)
    }

    fn slot_entries(self) -> impl Iterator<Item = (usize, &'a Rela64<NativeEndian>)> {
        let all = self.relocations.into_iter().flatten().flatten().enumerate();
        all.filter(|(_, entry)| cpu::SLOT_RELOCATIONS.contains(&entry.r_type(ENDIAN, false).0))
    }

    fn slot(self, entry: &Rela64<NativeEndian>) -> Option<Slot<'a>> {
        let (address, symbol) = (entry.r_offset.get(ENDIAN) as usize, entry.r_sym(ENDIAN, false) as usize);
        let is_weak = self.symbols.get(symbol)?.st_bind() == elf::STB_WEAK;
        Some(Slot { address: self.bias.wrapping_add(address), name: self.name(symbol)?, is_weak })
    }

    /// The slots through which it calls functions by name.
    pub fn slots(self) -> impl Iterator<Item = Slot<'a>> {
        self.slot_entries().filter_map(move |(_, entry)| self.slot(entry))
    }

    /// Whether it has a slot for a function whose name starts like this.
    pub fn imports(self, start: &str) -> bool {
        self.slot_entries().any(|(_, entry)| {
            let symbol = self.symbols.get(entry.r_sym(ENDIAN, false) as usize);
            let name = symbol.and_then(|symbol| self.strings.get(symbol.st_name.get(ENDIAN) as usize..));
            name.is_some_and(|name| name.starts_with(start.as_bytes()))
        })
    }

    /// The slots that hooks can be for, which leaves out the members of C++ classes and namespaces.
    pub fn index(self) -> SlotIndex {
        let indexed = self.slot_entries().filter_map(|(position, entry)| {
            let start = self.symbols.get(entry.r_sym(ENDIAN, false) as usize)?.st_name.get(ENDIAN) as usize;
            let rest = self.strings.get(start..).filter(|rest| !rest.starts_with(b"_ZN"))?;
            Some((SlotIndex::hash(CStr::from_bytes_until_nul(rest).ok()?.to_bytes()), position as u32))
        });
        SlotIndex(indexed.collect())
    }

    /// Those slots of its index whose names have one of these hashes.
    pub fn slots_among(self, index: &SlotIndex, hashes: &HashSet<u32>) -> impl Iterator<Item = Slot<'a>> {
        let [first, second] = self.relocations.map(Option::unwrap_or_default);
        let positions = index.0.iter().filter(|(hash, _)| hashes.contains(hash)).map(|&(_, at)| at as usize);
        positions.filter_map(move |at| self.slot(first.get(at).or_else(|| second.get(at - first.len()))?))
    }

    /// The words of its data that start as the address of another object's function, as in a table of functions.
    pub fn pointers(self) -> impl Iterator<Item = Slot<'a>> {
        let all = self.relocations[1].into_iter().flatten().filter(|entry| entry.r_sym(ENDIAN, false) != 0);
        all.filter(|entry| !cpu::SLOT_RELOCATIONS.contains(&entry.r_type(ENDIAN, false).0)).filter_map(move |entry| {
            let (address, symbol) = (entry.r_offset.get(ENDIAN) as usize, entry.r_sym(ENDIAN, false) as usize);
            let own = self.symbols.get(symbol).filter(|_| address.is_multiple_of(size_of::<usize>()))?;
            (own.st_shndx.get(ENDIAN) == elf::SHN_UNDEF).then_some(())?;
            Some(Slot { address: self.bias.wrapping_add(address), name: self.name(symbol)?, is_weak: false })
        })
    }

    /// The names in its hash table, among which are all that it defines.
    pub fn exported(self) -> impl Iterator<Item = &'a [u8]> {
        let by_gnu_hash = || {
            let ([bucket_count, first, filter_size, _], rest) = self.gnu_hash?.split_first_chunk()?;
            let (buckets, hashes) = rest.get(2 * *filter_size as usize..)?.split_at_checked(*bucket_count as usize)?;
            let last = *buckets.iter().max()?;
            let length = hashes.get(last.checked_sub(*first)? as usize..)?.iter().position(|hash| hash & 1 == 1)?;
            Some(*first as usize..last as usize + length + 1)
        };
        let indexes = by_gnu_hash().or_else(|| Some(0..*self.hash?.get(1)? as usize));
        indexes.into_iter().flatten().filter_map(move |index| self.name(index))
    }

    /// The address of the function that it defines with this name. Unlike `dlsym` this leaves `dlerror` alone, and
    /// never gives the stub by which an executable calls the function.
    pub fn function(self, name: &[u8]) -> Option<usize> {
        self.defined(name, &[elf::STT_FUNC]).map(|range| range.start as usize)
    }

    /// The addresses of the function or variable that it defines with this name.
    pub fn definition(self, name: &[u8]) -> Option<Range<u64>> {
        self.defined(name, &[elf::STT_FUNC, elf::STT_OBJECT])
    }

    fn defined(self, name: &[u8], types: &[elf::SymbolType]) -> Option<Range<u64>> {
        const HIDDEN_VERSION: u16 = 0x8000;
        let address = |index: usize| {
            let symbol = self.symbols.get(index).filter(|_| self.name(index) == Some(name))?;
            let is_default = self.versions.get(index).is_none_or(|version| version & HIDDEN_VERSION == 0);
            let is_defined = types.contains(&symbol.st_type()) && symbol.st_shndx.get(ENDIAN) != elf::SHN_UNDEF;
            let start = (self.bias as u64).wrapping_add(symbol.st_value.get(ENDIAN));
            (is_default && is_defined).then(|| start..start + symbol.st_size.get(ENDIAN))
        };
        if let Some(([bucket_count, first, filter_size, _], rest)) = self.gnu_hash.and_then(<[u32]>::split_first_chunk)
        {
            let (buckets, hashes) = rest.get(2 * *filter_size as usize..)?.split_at_checked(*bucket_count as usize)?;
            let start = buckets[elf::gnu_hash(name).checked_rem(*bucket_count)? as usize];
            let length = hashes.get(start.checked_sub(*first)? as usize..)?.iter().position(|hash| hash & 1 == 1)?;
            return (start as usize..=start as usize + length).find_map(address);
        }
        let ([bucket_count, _], rest) = self.hash?.split_first_chunk()?;
        let (buckets, chains) = rest.split_at_checked(*bucket_count as usize)?;
        let start = buckets[elf::hash(name).checked_rem(*bucket_count)? as usize] as usize;
        let chain = std::iter::successors(Some(start), |&index| chains.get(index).map(|&next| next as usize));
        chain.take_while(|&index| index != 0).find_map(address)
    }
}
