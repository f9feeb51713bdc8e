//! A process that is looked at: its threads by `/proc`, and the copies of the library that it has.

use std::path::Path;
use std::{fs, io};

use caliper_core::ProcStatus;
use caliper_core::anchor::{self, Anchor};
use caliper_core::process::System;
use caliper_format::text::printable;
use caliper_profile::report::status::{State, Thread};
use libc::pid_t;

use super::places::{Peek, Place, Reader};
use crate::code::python::{self, Python};
use crate::code::{self, foreign};

/// The names of the library's own threads.
const OWN_THREADS: [&str; 2] = ["caliper", "caliper-files"];

/// Whether a process has the library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    /// It has none.
    Absent,
    /// It has one that this release can read.
    Readable,
    /// It has an earlier release, or LLNL Caliper.
    Earlier,
    /// It has a later release.
    Later,
}

/// A thread of a [`Process`].
#[derive(Clone, Debug)]
pub struct Task {
    /// Its number, as the caller sees it.
    pub id: pid_t,
    /// The same inside its own PID namespace.
    pub(super) own_id: u32,
    pub(super) name: String,
    /// See the type.
    pub state: State,
}

/// See the module.
#[derive(Debug)]
pub struct Process {
    /// Its id, as the caller sees it.
    pub pid: pid_t,
    /// A thread by which its memory can be reached. The main one may have ended.
    pub reader: pid_t,
    /// Its id inside its own PID namespace.
    pub own_pid: u32,
    /// See the type.
    pub library: Library,
    name: String,
    copies: Vec<Reader>,
    /// `None` if it is the caller's.
    objects: Option<Vec<foreign::Loaded>>,
    /// It is known after [`Process::find_python`].
    pub(super) python: Option<Result<Python, String>>,
}

fn name_in(status: &ProcStatus) -> String {
    String::from_utf8_lossy(status.bytes("Name").unwrap_or_default()).into_owned()
}

fn innermost_id(status: &ProcStatus, names: [&str; 2]) -> Option<u32> {
    names.iter().find_map(|name| status.words(name).next_back())?.parse().ok()
}

/// `None` for one that has ended.
fn task(pid: pid_t, id: pid_t) -> Option<Task> {
    let status = ProcStatus::of(format_args!("{pid}/task/{id}"))?;
    let state = match status.state()? {
        'Z' | 'X' => return None,
        'R' => State::Running,
        'T' | 't' => State::Stopped,
        'D' => State::Uninterruptible,
        _ => State::Waiting,
    };
    Some(Task { id, own_id: innermost_id(&status, ["NSpid", "Pid"])?, name: name_in(&status), state })
}

fn thread_ids(pid: pid_t) -> io::Result<Vec<pid_t>> {
    let entries = fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

fn is_library_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libcaliper.so"))
}

impl Process {
    fn new(pid: pid_t, reader: pid_t) -> io::Result<Process> {
        let status = ProcStatus::of(pid).ok_or(io::ErrorKind::NotFound)?;
        let own_pid = innermost_id(&status, ["NStgid", "Tgid"]).ok_or(io::ErrorKind::NotFound)?;
        // The kernel cuts the name of a thread short, and a program may have changed it.
        let file = fs::read_link(format!("/proc/{reader}/exe")).unwrap_or_default();
        let file = file.file_name().map(|name| printable(name.as_encoded_bytes()).replace(" (deleted)", ""));
        let name = file.unwrap_or_else(|| name_in(&status));
        Ok(Process {
            pid,
            reader,
            own_pid,
            library: Library::Absent,
            name,
            copies: Vec::new(),
            objects: None,
            python: None,
        })
    }

    /// The caller's. It has the modules that are known, since a thread may hang with the dynamic linker's lock.
    pub fn own() -> io::Result<Process> {
        // `/proc` may be that of an outer PID namespace, where these numbers are other processes'.
        let (pid, reader) = (caliper_core::os::main_thread_id(), caliper_core::os::thread_id());
        (fs::read_link("/proc/self")? == Path::new(&pid.to_string())).then_some(()).ok_or(io::ErrorKind::NotFound)?;
        let copies = vec![Reader::new(Peek(reader), std::ptr::from_ref(anchor::own()).addr() as u64)];
        Ok(Process { library: Library::Readable, copies, ..Process::new(pid, reader)? })
    }

    /// Another. It fails with `NotFound` if that has ended.
    pub fn open(pid: pid_t) -> io::Result<Process> {
        let reader = thread_ids(pid)?.into_iter().find(|&id| task(pid, id).is_some()).ok_or(io::ErrorKind::NotFound)?;
        let objects = foreign::objects(reader, &fs::read(format!("/proc/{reader}/maps"))?)?;
        let (mut process, memory) = (Process::new(pid, reader)?, Peek(reader));
        let is_ours = |note: &&foreign::Note| note.kind.0 == anchor::NOTE.0;
        let by_object = objects.iter().map(|object| Vec::from_iter(object.notes.iter().filter(is_ours)));
        let is_of_tool = |notes: &Vec<&foreign::Note>| notes.iter().any(|note| note.kind.1 == anchor::NOTE_OF_TOOL);
        let notes = Vec::from_iter(by_object.filter(|notes| !is_of_tool(notes)).flatten());
        if !notes.is_empty() || objects.iter().any(|object| is_library_file(&object.path)) {
            process.library = Library::Earlier;
        }
        for note in notes.into_iter().filter(|note| note.kind.1 == anchor::NOTE.1) {
            let Some(distance) = note.content.first_chunk().copied().map(i32::from_ne_bytes) else { continue };
            let address = note.address.wrapping_add_signed(distance.into());
            match memory.word(address, std::mem::offset_of!(Anchor, version)) {
                Some(anchor::VERSION) => process.copies.push(Reader::new(memory, address)),
                Some(version) if version > anchor::VERSION => process.library = Library::Later,
                _ => {}
            }
        }
        if !process.copies.is_empty() {
            process.library = Library::Readable;
        }
        Ok(Process { objects: Some(objects), ..process })
    }

    /// Whether the list of a process's mappings shows the library. That can be read where its memory cannot.
    pub fn seems_to_have_library(pid: pid_t) -> bool {
        let list = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
        caliper_core::mappings::all(&list).filter_map(|mapping| mapping.file()).any(|file| is_library_file(&file.path))
    }

    /// Whether it is a thread of the kernel's, which has no program.
    pub fn is_of_kernel(&self) -> bool {
        self.objects.as_ref().is_some_and(Vec::is_empty)
    }

    /// The address of the anchor of each copy of the library.
    pub fn anchors(&self) -> impl Iterator<Item = u64> {
        self.copies.iter().map(|copy| copy.anchor)
    }

    /// Whether another process has loaded a library of MPI.
    pub fn has_mpi(&self) -> bool {
        self.objects.iter().flatten().any(|object| code::mpi::is_interface(&object.path.to_string_lossy()))
    }

    /// Its threads, apart from the library's. It opens files.
    pub fn tasks(&self) -> Vec<Task> {
        let all = thread_ids(self.pid).unwrap_or_default().into_iter().filter_map(|id| task(self.pid, id));
        // The threads of a program with such a name have it too.
        all.filter(|task| task.id == self.pid || task.name == self.name || !OWN_THREADS.contains(&&*task.name))
            .collect()
    }

    pub(super) fn has(&self, task: &Task) -> bool {
        self::task(self.pid, task.id).is_some()
    }

    /// Where each of them is now.
    pub fn places(&mut self, tasks: &[Task]) -> Vec<Place> {
        let all: Vec<_> = self.copies.iter_mut().filter_map(|copy| copy.places(self.own_pid)).collect();
        let find = |task: &Task| {
            let own = all.iter().filter_map(|places| places.get(&task.own_id).or_else(|| places.get(&0)));
            own.max_by_key(|place| place.regions.len()).cloned().unwrap_or_default()
        };
        tasks.iter().map(find).collect()
    }

    /// The bytes that it has in memory.
    pub fn memory(&self) -> Option<u64> {
        ProcStatus::of(format_args!("{}/task/{}", self.pid, self.reader))?.size("VmRSS")
    }

    /// What all its threads have in common.
    pub(super) fn describe(&self) -> Thread {
        let (rank, ranks) = self.copies.iter().find_map(|copy| copy.rank(self.own_pid)).map(|it| it.position()).unzip();
        let (program, host) = (self.name.clone(), System::now().host);
        Thread { pid: self.pid as u32, rank, ranks, program, host, memory: self.memory(), ..Thread::default() }
    }

    /// Looks for Python among its objects. It opens files.
    pub(super) fn find_python(&mut self) {
        self.python = match &self.objects {
            Some(objects) => foreign::python(self.reader, objects),
            None => python::own::found().cloned(),
        };
    }

    /// From now on, addresses of code are this process's.
    pub(super) fn adopt_code(&self) {
        if let Some(objects) = &self.objects {
            foreign::adopt(self.reader, objects);
        }
    }
}
