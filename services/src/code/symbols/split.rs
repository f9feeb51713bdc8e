//! Split DWARF (`-gsplit-dwarf`). The module has only a *skeleton* of each unit, and the functions are in a `.dwo` file
//! beside the object file, or in one `.dwp` package. An id ties the two, so another build's file is not used.
//! Only flushes call.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use caliper_core::{log, warn};
use gimli::{DwarfPackage, DwoId, SectionId};
use hashbrown::HashMap;

use super::dwarf::{self, Bytes, Dwarf, Unit, Units};
use super::files::{Files, as_path};

pub(super) struct SplitUnits {
    main: &'static Units,
    module: PathBuf,
    /// Both are made when the first skeleton is met.
    skeletons: Option<HashMap<DwoId, &'static Unit>>,
    package: Option<DwarfPackage<Bytes>>,
    loaded: HashMap<DwoId, Option<&'static Units>>,
}

fn has_unit(dwarf: &Dwarf, id: DwoId) -> bool {
    let mut headers = dwarf.units();
    std::iter::from_fn(|| headers.next().ok()?)
        .any(|header| dwarf.unit(header).is_ok_and(|unit| unit.dwo_id == Some(id)))
}

impl SplitUnits {
    pub fn new(main: &'static Units, module: &Path) -> SplitUnits {
        SplitUnits { main, module: module.into(), skeletons: None, package: None, loaded: HashMap::new() }
    }

    fn open_package(&self, files: &mut Files) -> Option<DwarfPackage<Bytes>> {
        // A library is mostly loaded through a link.
        let mut paths = [self.module.clone()].into_iter().chain(self.module.canonicalize());
        let file = paths.find_map(|mut path| {
            path.as_mut_os_string().push(".dwp");
            files.open(&path, |_, _| true)
        })?;
        DwarfPackage::load(|id| dwarf::section(&file, id.dwo_name()), dwarf::section(&file, None).ok()?).ok()
    }

    fn open_dwo(&self, skeleton: &Unit, id: DwoId, files: &mut Files) -> Option<Dwarf> {
        let name = Path::new(skeleton.text(skeleton.parsed.dwo_name().ok()??)?);
        let built_in = skeleton.parsed.comp_dir.map_or(Path::new(""), |folder| as_path(folder.slice()));
        let folder = self.module.parent()?;
        // The tree of the build may have been moved.
        [folder.join(built_in).join(name), folder.join(name), folder.join(name.file_name()?)].iter().find_map(|path| {
            let mut dwarf = dwarf::load(&files.open(path, |_, _| true)?, SectionId::dwo_name)?;
            dwarf.make_dwo(&self.main.dwarf);
            has_unit(&dwarf, id).then_some(dwarf)
        })
    }

    fn load(&mut self, id: DwoId, files: &mut Files) -> Option<&'static Units> {
        if self.skeletons.is_none() {
            let units = (0..self.main.count()).filter_map(|position| self.main.at(position));
            self.skeletons = Some(units.filter_map(|unit| Some((unit.parsed.dwo_id?, unit))).collect());
            self.package = self.open_package(files);
        }
        let skeleton = *self.skeletons.as_ref()?.get(&id)?;
        let packaged = self.package.as_ref().and_then(|package| package.find_cu(id, &self.main.dwarf).ok()?);
        let mut dwarf = packaged.or_else(|| self.open_dwo(skeleton, id, files))?;
        // addr2line takes the first unit for the one with the code, but Clang puts type units before it.
        let mut headers = dwarf.units();
        let is_code = |header: &gimli::UnitHeader<Bytes>| !matches!(header.type_(), gimli::UnitType::SplitType { .. });
        let start = std::iter::from_fn(|| headers.next().ok()?).find(is_code)?.offset().0;
        dwarf.debug_info = gimli::Section::reader(&dwarf.debug_info).range_from(start..).into();
        Some(Units::new(Arc::new(dwarf), Some(skeleton)))
    }

    /// The file that completes a skeleton. Its first unit has the code.
    pub fn get(&mut self, id: DwoId, files: &mut Files) -> Option<&'static Units> {
        if !self.loaded.contains_key(&id) {
            let units = self.load(id, files);
            self.loaded.insert(id, units);
        }
        self.loaded[&id]
    }

    /// The same for a unit that has samples.
    pub fn require(&mut self, id: DwoId, files: &mut Files) -> Option<&'static Units> {
        let units = self.get(id, files);
        if units.is_none() && log::is_first(format!("{} dwo", self.module.display())) {
            let module = self.module.display();
            warn!(
                "Some inlined functions of {module} are unknown, because a .dwo file has gone or changed, and {module}.dwp does not have it"
            );
        }
        units
    }
}
