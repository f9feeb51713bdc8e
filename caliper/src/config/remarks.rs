//! What is found to be wrong while a config string is read.

/// What is wrong with a config string, a spec or a query.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub(crate) String);

/// Many programs exit if their manager has an error, so only what LLNL Caliper also refuses is one.
#[derive(Debug, Default)]
pub(crate) struct Remarks {
    /// A manager refuses the string, and `CALI_CONFIG` goes on without the part.
    pub errors: Vec<String>,
    /// Parts that are left out, and cost only themselves.
    pub warnings: Vec<String>,
    /// The user's mistakes that get only a warning. A tool that checks a string before the run refuses them.
    pub mistakes: Vec<String>,
}

impl Remarks {
    /// The result, unless it is an error, which is noted.
    pub fn keep<T>(&mut self, result: Result<T, String>) -> Option<T> {
        result.map_err(|error| self.errors.push(error)).ok()
    }

    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Notes a mistake that is no reason to lose the run.
    pub fn tolerate(&mut self, mistake: String) {
        self.mistakes.push(mistake.clone());
        self.warn(mistake);
    }
}
