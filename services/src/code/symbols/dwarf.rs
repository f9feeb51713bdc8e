//! DWARF as units and entries that can be copied and followed, across units (LTO) and files (`dwz`, split DWARF).
//! Each is parsed when it is first needed, and never freed. Only flushes call.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use gimli::{
    AttributeValue, DebugTypeSignature, DwAt, DwTag, EndianSlice, NativeEndian, SectionId, UnitOffset, UnitType,
};
use hashbrown::HashMap;
use object::{Object, ObjectSection};

use super::files::{Elf, as_path};

pub(super) type Bytes = EndianSlice<'static, NativeEndian>;
pub(super) type Dwarf = gimli::Dwarf<Bytes>;
type Header = gimli::UnitHeader<Bytes>;

/// A section, which is empty if the file has none.
pub(super) fn section(file: &Elf<'static>, name: Option<&str>) -> gimli::Result<Bytes> {
    // With type units, a `.dwo` file has several sections of one name, and the compilation unit is in the last.
    let last = || file.sections().filter(|section| section.name().ok() == name).last();
    let bytes =
        match name.and_then(|name| last().or_else(|| file.section_by_name(name))).map(|it| it.uncompressed_data()) {
            Some(Ok(Cow::Borrowed(bytes))) => bytes,
            Some(Ok(Cow::Owned(bytes))) => bytes.leak(),
            _ => &[],
        };
    Ok(EndianSlice::new(bytes, NativeEndian::default()))
}

/// The DWARF of a file, under the names that it has there.
pub(super) fn load(file: &Elf<'static>, name: fn(SectionId) -> Option<&'static str>) -> Option<Dwarf> {
    // The locations of variables are large, and would have to be decompressed.
    let is_needed = |id| {
        !matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists | SectionId::DebugMacro | SectionId::DebugMacinfo)
    };
    Dwarf::load(|id| section(file, name(id).filter(|_| is_needed(id)))).ok()
}

/// The units of one file.
pub(super) struct Units {
    pub dwarf: Arc<Dwarf>,
    all: Vec<(Header, OnceLock<Option<Box<Unit>>>)>,
    /// How many are in `.debug_info`. Those of `.debug_types` follow.
    count: usize,
    /// The position of each type unit, and the offset of its type.
    types: HashMap<DebugTypeSignature, (usize, UnitOffset)>,
    supplement: Option<&'static Units>,
    /// For split DWARF, the unit in the module that refers to it.
    skeleton: Option<&'static Unit>,
}

impl Units {
    pub fn new(dwarf: Arc<Dwarf>, skeleton: Option<&'static Unit>) -> &'static Units {
        let (mut in_info, mut in_types) = (dwarf.units(), dwarf.type_units());
        let mut headers: Vec<_> = std::iter::from_fn(|| in_info.next().ok()?).collect();
        let count = headers.len();
        headers.extend(std::iter::from_fn(|| in_types.next().ok()?));
        let types = headers.iter().enumerate().filter_map(|(position, header)| match header.type_() {
            UnitType::Type { type_signature, type_offset } => Some((type_signature, (position, type_offset))),
            _ => None,
        });
        let (types, all) = (types.collect(), headers.iter().map(|&header| (header, OnceLock::new())).collect());
        let supplement = dwarf.sup.clone().filter(|_| skeleton.is_none()).map(|shared| Units::new(shared, None));
        Box::leak(Box::new(Units { dwarf, all, count, types, supplement, skeleton }))
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// A unit that is not kept.
    pub fn parse(&'static self, position: usize) -> Option<Unit> {
        let mut parsed = self.dwarf.unit(self.all.get(position)?.0).ok()?;
        if let Some(skeleton) = self.skeleton {
            parsed.copy_relocated_attributes(&skeleton.parsed);
        }
        Some(Unit { file: self, parsed, outline: OnceLock::new() })
    }

    pub fn at(&'static self, position: usize) -> Option<&'static Unit> {
        self.all.get(position)?.1.get_or_init(|| self.parse(position).map(Box::new)).as_deref()
    }

    /// The entry at an offset in `.debug_info`.
    pub fn entry(&'static self, offset: usize) -> Option<Entry> {
        let unit = self
            .at(self.all[..self.count].partition_point(|(header, _)| header.offset().0 <= offset).checked_sub(1)?)?;
        Some(Entry { unit, offset: UnitOffset(offset - unit.start()) })
    }
}

pub(super) struct Unit {
    pub file: &'static Units,
    pub parsed: gimli::Unit<Bytes>,
    outline: OnceLock<Outline>,
}

/// What takes a walk through a whole unit to find out.
#[derive(Default)]
struct Outline {
    /// The offset of each namespace, type and function, and of the one around it or 0. Sorted.
    scopes: Vec<(u32, u32)>,
    /// The classes without a name, by their scope.
    unnamed: HashMap<u32, Vec<u32>>,
    /// `-g1` and `-gline-tables-only` leave out types and scopes.
    has_types: bool,
    /// By the offset of a function's abstract entry in `.debug_info`: the entry of a copy that is not inlined.
    copies: HashMap<usize, u32>,
    /// The same for the first inlined copy, in a unit without types.
    inlined: HashMap<usize, u32>,
}

pub(super) fn is_class(tag: DwTag) -> bool {
    [gimli::DW_TAG_structure_type, gimli::DW_TAG_class_type, gimli::DW_TAG_union_type, gimli::DW_TAG_enumeration_type]
        .contains(&tag)
}

/// One path from several, without `.` and `..`. A header may be included both as `../a/x.h` and as `x.h`.
fn joined<'a>(paths: impl Iterator<Item = &'a Path>) -> PathBuf {
    let mut whole = PathBuf::new();
    for part in paths.flat_map(Path::components) {
        match part {
            Component::CurDir => {}
            Component::ParentDir if whole.file_name().is_some() => _ = whole.pop(),
            part => whole.push(part),
        }
    }
    whole
}

impl Unit {
    /// Its offset in `.debug_info`.
    pub fn start(&self) -> usize {
        self.parsed.header.offset().0
    }

    pub fn text(&self, value: AttributeValue<Bytes>) -> Option<&'static str> {
        str::from_utf8(self.file.dwarf.attr_string(&self.parsed, value).ok()?.slice()).ok()
    }

    pub fn root(&'static self) -> Entry {
        Entry { unit: self, offset: self.parsed.header.root_offset() }
    }

    /// The file that was compiled.
    pub fn main_source(&self) -> Option<PathBuf> {
        let parts = [self.file.skeleton.unwrap_or(self).parsed.comp_dir, Some(self.parsed.name?)];
        Some(joined(parts.into_iter().flatten().map(|part| as_path(part.slice()))))
    }

    /// The file that a `DW_AT_decl_file` stands for.
    pub fn source(&self, index: u64) -> Option<PathBuf> {
        let unit = self.file.skeleton.unwrap_or(self);
        let table = unit.parsed.line_program.as_ref()?.header();
        let file = table.file(index)?;
        // Directory 0 is that of the compilation, and the others are relative to it.
        let base = unit.parsed.comp_dir.filter(|_| file.directory_index() != 0).map(AttributeValue::String);
        let parts = [base, file.directory(table), Some(file.path_name())].into_iter().flatten();
        Some(joined(parts.filter_map(|part| unit.text(part)).map(Path::new)))
    }

    fn walk(&self, outline: &mut Outline) -> Option<()> {
        let mut entries = self.parsed.entries_raw(None).ok()?;
        // The depth and the offset of each scope around the entry.
        let mut around: Vec<(isize, u32)> = Vec::new();
        while !entries.is_empty() {
            let (depth, offset) = (entries.next_depth(), u32::try_from(entries.next_offset().0).ok()?);
            let Some(form) = entries.read_abbreviation().ok()? else { continue };
            while around.pop_if(|(outer, _)| *outer >= depth).is_some() {}
            let (tag, parent) = (form.tag(), around.last().map_or(0, |&(_, scope)| scope));
            let has = |name| form.attributes().iter().any(|attribute| attribute.name() == name);
            let is_type_or_space =
                is_class(tag) || matches!(tag, gimli::DW_TAG_namespace | gimli::DW_TAG_module | gimli::DW_TAG_typedef);
            outline.has_types |= is_type_or_space
                || matches!(tag, gimli::DW_TAG_base_type | gimli::DW_TAG_formal_parameter | gimli::DW_TAG_partial_unit);
            if is_type_or_space || tag == gimli::DW_TAG_subprogram {
                outline.scopes.push((offset, parent));
                around.push((depth, offset));
            }
            if is_class(tag) && !has(gimli::DW_AT_name) {
                outline.unnamed.entry(parent).or_default().push(offset);
            }
            let instances = match tag {
                gimli::DW_TAG_subprogram => Some(&mut outline.copies),
                gimli::DW_TAG_inlined_subroutine if !outline.has_types => Some(&mut outline.inlined),
                _ => None,
            };
            let has_code = || has(gimli::DW_AT_low_pc) || has(gimli::DW_AT_ranges);
            let Some(instances) = instances.filter(|_| has(gimli::DW_AT_abstract_origin) && has_code()) else {
                entries.skip_attributes(form.attributes()).ok()?;
                continue;
            };
            for &specification in form.attributes() {
                let attribute = entries.read_attribute(specification).ok()?;
                let origin = match (attribute.name(), attribute.raw_value()) {
                    (gimli::DW_AT_abstract_origin, AttributeValue::UnitRef(origin)) => self.start() + origin.0,
                    (gimli::DW_AT_abstract_origin, AttributeValue::DebugInfoRef(origin)) => origin.0,
                    _ => continue,
                };
                instances.entry(origin).or_insert(offset);
            }
        }
        Some(())
    }

    fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| {
            let mut outline = Outline::default();
            self.walk(&mut outline);
            outline.scopes.shrink_to_fit();
            outline
        })
    }

    pub fn has_types(&self) -> bool {
        self.outline().has_types
    }
}

/// A DIE.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub unit: &'static Unit,
    pub offset: UnitOffset,
}

/// What tells an entry from all others.
pub(super) type EntryId = (usize, usize);

impl Entry {
    pub fn id(self) -> EntryId {
        (std::ptr::from_ref(self.unit).addr(), self.offset.0)
    }

    fn beside(self, offset: u32) -> Entry {
        Entry { offset: UnitOffset(offset as usize), ..self }
    }

    pub fn tag(self) -> DwTag {
        let form = || self.unit.parsed.entries_raw(Some(self.offset)).ok()?.read_abbreviation().ok()?;
        form().map_or(gimli::DW_TAG_null, |form| form.tag())
    }

    /// An attribute that this very entry has.
    pub fn own(self, name: DwAt) -> Option<AttributeValue<Bytes>> {
        let mut entries = self.unit.parsed.entries_raw(Some(self.offset)).ok()?;
        let all = entries.read_abbreviation().ok()??.attributes();
        let position = all.iter().position(|attribute| attribute.name() == name)?;
        entries.skip_attributes(&all[..position]).ok()?;
        Some(entries.read_attribute(all[position]).ok()?.value())
    }

    fn own_reference(self, name: DwAt) -> Option<Entry> {
        match self.own(name)? {
            AttributeValue::UnitRef(offset) => Some(Entry { offset, ..self }),
            AttributeValue::DebugInfoRef(offset) => self.unit.file.entry(offset.0),
            AttributeValue::DebugInfoRefSup(offset) => self.unit.file.supplement?.entry(offset.0),
            AttributeValue::DebugTypesRef(signature) => {
                let &(position, offset) = self.unit.file.types.get(&signature)?;
                Some(Entry { unit: self.unit.file.at(position)?, offset })
            }
            _ => None,
        }
    }

    /// The abstract entry that all copies of a function refer to.
    pub fn origin(self) -> Entry {
        self.own_reference(gimli::DW_AT_abstract_origin).unwrap_or(self)
    }

    /// The entry and those that it completes, which end with the declaration.
    pub fn chain(self) -> impl Iterator<Item = Entry> {
        const LINKS: [DwAt; 3] = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification, gimli::DW_AT_signature];
        let next = |entry: &Entry| LINKS.iter().find_map(|&link| entry.own_reference(link));
        std::iter::successors(Some(self), next).take(8)
    }

    /// The end of the chain. A class in a type unit may have its functions only in the entry that stands in for it.
    pub fn declaration(self) -> Entry {
        let has_members = |entry: &Entry| entry.own(gimli::DW_AT_signature).is_some() && !entry.children().is_empty();
        self.chain().find(has_members).or_else(|| self.chain().last()).unwrap_or(self)
    }

    pub fn has(self, name: DwAt) -> bool {
        self.chain().any(|entry| entry.own(name).is_some_and(|value| value != AttributeValue::Flag(false)))
    }

    pub fn text(self, name: DwAt) -> Option<&'static str> {
        self.chain().find_map(|entry| entry.unit.text(entry.own(name)?))
    }

    pub fn number(self, name: DwAt) -> Option<u64> {
        self.chain().find_map(|entry| entry.own(name)?.udata_value())
    }

    pub fn reference(self, name: DwAt) -> Option<Entry> {
        self.chain().find_map(|entry| entry.own_reference(name))
    }

    pub fn name(self) -> Option<&'static str> {
        self.text(gimli::DW_AT_name)
    }

    /// The file that it is written in.
    pub fn source(self) -> Option<PathBuf> {
        self.chain().find_map(|entry| match entry.own(gimli::DW_AT_decl_file)? {
            AttributeValue::FileIndex(index) => entry.unit.source(index),
            _ => None,
        })
    }

    /// The namespace, module, class or function that it is declared in.
    pub fn scope(self) -> Option<Entry> {
        let declaration = self.declaration();
        let scopes = &declaration.unit.outline().scopes;
        let position = scopes.binary_search_by_key(&declaration.offset.0, |&(offset, _)| offset as usize).ok()?;
        Some(scopes[position].1).filter(|&parent| parent != 0).map(|parent| declaration.beside(parent))
    }

    /// The classes without a name that have the same scope.
    pub fn unnamed_neighbours(self) -> impl Iterator<Item = Entry> {
        let scope = self.scope().map_or(0, |scope| scope.offset.0 as u32);
        self.unit.outline().unnamed.get(&scope).into_iter().flatten().map(move |&offset| self.beside(offset))
    }

    pub fn children(self) -> Vec<Entry> {
        let mut all = Vec::new();
        let Ok(mut tree) = self.unit.parsed.entries_tree(Some(self.offset)) else { return all };
        let Ok(mut children) = tree.root().map(|root| root.children()) else { return all };
        while let Ok(Some(child)) = children.next() {
            all.push(Entry { offset: child.entry().offset(), ..self });
        }
        all
    }

    fn instance(self, instances: &HashMap<usize, u32>) -> Option<Entry> {
        let origin = Some(self.origin()).filter(|origin| std::ptr::eq(origin.unit.file, self.unit.file))?;
        instances.get(&(origin.unit.start() + origin.offset.0)).map(|&offset| self.beside(offset))
    }

    /// For an inlined function, a copy in the same unit that is not inlined.
    pub fn out_of_line_copy(self) -> Option<Entry> {
        self.instance(&self.unit.outline().copies)
    }

    /// For an inlined function in a unit without types, the first copy that is inlined there.
    pub fn first_inlined_copy(self) -> Option<Entry> {
        self.instance(&self.unit.outline().inlined)
    }

    /// The ranges of its code.
    pub fn ranges(self) -> impl Iterator<Item = gimli::Range> {
        let (dwarf, unit) = (&self.unit.file.dwarf, &self.unit.parsed);
        let mut ranges = unit.entry(self.offset).and_then(|entry| dwarf.die_ranges(unit, &entry)).ok();
        std::iter::from_fn(move || ranges.as_mut()?.next().ok()?)
    }
}
