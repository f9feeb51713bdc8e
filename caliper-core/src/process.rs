//! What output needs to know of the process and its surroundings.

use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tz::{DateTime, TimeZoneRef, TimeZoneSettings};

pub use crate::launch::launched_rank;

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

/// Sets an environment variable for this process and those that it starts.
///
/// `setenv` frees the old table while other threads may be reading it. This publishes a new one and keeps the old.
pub fn export_variable(name: &str, value: &str) {
    let Ok(entry) = CString::new(format!("{name}={value}")) else { return };
    let prefix = &entry.as_bytes()[..=name.len()];
    // SAFETY: `environ` is an aligned pointer that lives as long as the process.
    let table = unsafe { AtomicPtr::from_ptr(&raw mut environ) };
    let old = table.load(Ordering::Acquire);
    // SAFETY: a table that is not null holds C strings up to a null pointer.
    let mut entries: Vec<_> = unsafe {
        let all = (0..).take_while(|_| !old.is_null()).map(|position| *old.add(position));
        all.take_while(|entry| !entry.is_null())
            .filter(|&entry| !CStr::from_ptr(entry).to_bytes().starts_with(prefix))
            .collect()
    };
    entries.extend([entry.into_raw(), std::ptr::null_mut()]);
    table.store(entries.leak().as_mut_ptr(), Ordering::Release);
}

static LOAD_TIME: AtomicU64 = AtomicU64::new(0);

#[used]
#[unsafe(link_section = ".init_array.00001")]
static AT_LOAD: extern "C" fn() = note_load_time;

extern "C" fn note_load_time() {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    // A constructor of the program may have asked first.
    let _ = LOAD_TIME.compare_exchange(0, now, Ordering::Relaxed, Ordering::Relaxed);
}

/// When the library was loaded, since 1970. The child of a `fork` has its parent's time.
pub fn load_time() -> Duration {
    // Naming the constructor keeps the linker from dropping it from a static link.
    std::hint::black_box(&AT_LOAD)();
    Duration::from_nanos(LOAD_TIME.load(Ordering::Relaxed))
}

/// The numbers in `CALI_RUN`: the start of the run in nanoseconds since 1970, and a hash of each name that is taken.
pub fn run_token() -> Vec<u64> {
    let token = std::env::var(crate::settings::RUN.name).unwrap_or_default();
    token.split(':').map_while(|number| u64::from_str_radix(number, 16).ok()).collect()
}

/// When the first process of the run started, since 1970.
pub fn run_start() -> Duration {
    run_token().first().map_or_else(load_time, |&start| Duration::from_nanos(start))
}

/// Whether the process is a rank on another host than the `cali-run` that has started it, as in `cali-run -- srun`.
pub fn is_far_from_launcher() -> bool {
    static IS_FAR: OnceLock<bool> = OnceLock::new();
    let log = || std::env::var_os(crate::settings::RUN_LOG.name).filter(|log| !log.is_empty());
    let is_missing = |log| std::fs::exists(log).is_ok_and(|exists| !exists);
    *IS_FAR.get_or_init(|| launched_rank().and_then(|_| log()).is_some_and(is_missing))
}

/// [`run_start`] for measuring with this host's clock, from which another's may differ by any time.
pub fn run_start_on_host() -> Duration {
    if is_far_from_launcher() { load_time() } else { run_start() }
}

/// The id that Slurm, Flux, LSF, PBS or Cobalt has given to the job.
pub fn job() -> Option<std::ffi::OsString> {
    ["SLURM_JOB_ID", "FLUX_JOB_ID", "LSB_JOBID", "PBS_JOBID", "COBALT_JOBID"].iter().find_map(std::env::var_os)
}

/// The process's command line.
pub fn arguments() -> Vec<Vec<u8>> {
    let all = crate::descriptors::read("/proc/self/cmdline").unwrap_or_default();
    all.strip_suffix(&[0]).unwrap_or(&all).split(|&byte| byte == 0).map(<[u8]>::to_vec).collect()
}

/// When the process started, in seconds since 1970.
pub fn launch_date() -> Option<u64> {
    Some(SystemTime::now().duration_since(UNIX_EPOCH).ok()?.checked_sub(crate::uptime::elapsed())?.as_secs())
}

/// What `uname` says.
#[derive(Debug)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct System {
    pub host: String,
    pub name: String,
    pub release: String,
    pub version: String,
    pub machine: String,
}

impl System {
    /// Asks the kernel.
    pub fn now() -> System {
        // SAFETY: all zeros is a valid `utsname`, and each of its fields holds a C string before and after the call.
        let [host, name, release, version, machine] = unsafe {
            let mut names: libc::utsname = std::mem::zeroed();
            libc::uname(&mut names);
            [names.nodename, names.sysname, names.release, names.version, names.machine]
                .map(|text| CStr::from_ptr(text.as_ptr()).to_string_lossy().into_owned())
        };
        System { host, name, release, version, machine }
    }
}

/// A local date and time. `localtime_r` would fix the time zone before the program has set `TZ`.
#[derive(Debug)]
pub struct LocalTime(DateTime);

impl LocalTime {
    /// The present one.
    pub fn now() -> LocalTime {
        let zones = TimeZoneSettings::new(TimeZoneSettings::DEFAULT_DIRECTORIES, |path| {
            Ok(crate::descriptors::read_settings(path)?)
        });
        let zone = std::env::var("TZ").map_or_else(|_| zones.parse_local(), |name| zones.parse_posix_tz(&name));
        let now = zone.ok().and_then(|zone| DateTime::now(zone.as_ref()).ok());
        LocalTime(now.or_else(|| DateTime::now(TimeZoneRef::utc()).ok()).expect("the year has 32 bits"))
    }

    /// As in `261231-235959`.
    pub fn for_file_name(&self) -> String {
        let (date, time) = (&self.0, [self.0.hour(), self.0.minute(), self.0.second()]);
        format!(
            "{:02}{:02}{:02}-{:02}{:02}{:02}",
            date.year() % 100,
            date.month(),
            date.month_day(),
            time[0],
            time[1],
            time[2]
        )
    }
}

/// As in `Thu 31 Dec 2026 23:59:59 +0100`.
impl std::fmt::Display for LocalTime {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (at, name) = (&self.0, |names: &'static str, number: u8| &names[3 * usize::from(number)..][..3]);
        let (day, month) = (
            name("SunMonTueWedThuFriSat", at.week_day()),
            name("JanFebMarAprMayJunJulAugSepOctNovDec", at.month() - 1),
        );
        write!(
            formatter,
            "{day} {:02} {month} {} {:02}:{:02}:{:02} ",
            at.month_day(),
            at.year(),
            at.hour(),
            at.minute(),
            at.second()
        )?;
        let minutes = at.local_time_type().ut_offset() / 60;
        write!(formatter, "{:+05}", minutes / 60 * 100 + minutes % 60)
    }
}

/// Whether the process may write to a file or folder that exists.
pub fn may_write(path: &Path) -> std::io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string.
    if unsafe { libc::access(path.as_ptr(), libc::W_OK) } == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()) }
}
