//! What became of each output in a checkpoint that the user has asked for. Only a flush calls.

use caliper_core::lock::Lock;
use serde::{Deserialize, Serialize};

/// What became of one output.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Receipt {
    /// It is in the file with this absolute path.
    File(String),
    /// It has been printed on the process's standard error.
    Printed,
    /// It is a rank's part, and this command makes the report from all parts.
    Merge(String),
    /// It has not been written, for this reason.
    Failure(String),
}

/// It is `Some` during such a checkpoint.
static RECEIPTS: Lock<Option<Vec<Receipt>>> = Lock::new(None);

/// For the guardian: gives the receipts of the checkpoints that `write` makes.
pub fn with_receipts(write: impl FnOnce()) -> Vec<Receipt> {
    let replace = |new| RECEIPTS.unless_abandoned().and_then(|mut all| std::mem::replace(&mut *all, new));
    replace(Some(Vec::new()));
    write();
    replace(None).unwrap_or_default()
}

/// Whether a checkpoint that is under way has been asked for.
pub(crate) fn are_wanted() -> bool {
    RECEIPTS.unless_abandoned().is_some_and(|all| all.is_some())
}

/// For a checkpoint.
pub(crate) fn add(receipt: impl FnOnce() -> Receipt) {
    if let Some(Some(all)) = RECEIPTS.unless_abandoned().as_deref_mut() {
        all.push(receipt());
    }
}
