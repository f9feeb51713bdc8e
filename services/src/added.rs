//! The services that the program has added, in C++. Each is a function that connects callbacks to a new channel.

use caliper_core::lock::Lock;

/// Is given the id of a channel that has the service. It is the program's code.
pub type Register = &'static (dyn Fn(u64) + Sync);

static ADDED: Lock<Vec<(String, Register)>> = Lock::new(Vec::new());

/// Adds a service, or replaces one that was added before. Returns whether its name is new.
pub fn add(name: &str, register: Register) -> Result<bool, String> {
    let name = name.trim().to_lowercase();
    if name.is_empty() || name.contains([',', ':', ' ']) {
        return Err("its name must be one word, without commas or colons".to_owned());
    } else if crate::SERVICES.iter().any(|spec| spec.name == name) {
        return Err("the library has a service of that name".to_owned());
    }
    let mut added = ADDED.lock();
    let earlier = added.extract_if(.., |(other, _)| *other == name).count();
    added.push((name, register));
    Ok(earlier == 0)
}

/// The service with this name, in any letter case.
pub fn find(name: &str) -> Option<Register> {
    ADDED.unless_abandoned()?.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|&(_, register)| register)
}

/// The names of all, in lower case.
pub fn names() -> Vec<String> {
    ADDED.unless_abandoned().map(|added| added.iter().map(|(name, _)| name.clone()).collect()).unwrap_or_default()
}
