//! The adiak_import service: the run's metadata from Adiak, if the program has that library.
//!
//! Adiak has no locks, and can hold pointers into the program's memory. So its values are copied on the program's own
//! threads: when each is set, and again when the program asks for a flush. Other flushes use the copies.

#[allow(unsafe_code)]
mod library;

use caliper_core::settings::split_list;
use caliper_core::{Cause, Declaration, Description, Flush, Service, Setup, log, settings, warn};
use caliper_format::Value;

use crate::ServiceSpec;

settings! { SETTINGS:
    CATEGORIES = "CALI_ADIAK_IMPORT_CATEGORIES", "2,3", "The numbers of Adiak's categories. 1 is all.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "adiak_import",
    description: "Adds the values that the program has given to Adiak to the globals.",
    settings: SETTINGS,
    create,
    ..ServiceSpec::PLAIN
};

const ALL_CATEGORIES: i32 = 1;

struct Import {
    categories: Vec<i32>,
    is_asked_for: bool,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let numbers = |text: &str| split_list(text, &[',', ':']).map(|number| number.parse().ok()).collect();
    library::read();
    Ok(Box::new(Import {
        categories: setup.settings.parsed(&CATEGORIES, "whole numbers", numbers),
        is_asked_for: !setup.settings.is_recipe || setup.settings.is_set(&CATEGORIES),
    }))
}

impl Service for Import {
    fn declare(&self) -> Declaration {
        Declaration::default()
    }

    fn drain(&self, cause: Cause) {
        match cause {
            Cause::Request => library::read(),
            Cause::Exit | Cause::Finalize if !library::is_found() => library::read(),
            _ => {}
        }
    }

    fn describe(&self, flush: &Flush<'_>, description: &mut Description) {
        if self.is_asked_for && !library::is_found() && log::is_first(SPEC.name) {
            warn!("{}: adiak_import has no values, because the program does not use Adiak", flush.channel.name);
        }
        let is_wanted = |category| self.categories.iter().any(|&wanted| wanted == category || wanted == ALL_CATEGORIES);
        for (name, fact) in library::facts().iter().filter(|(_, fact)| is_wanted(fact.category)) {
            let metadata = [
                ("adiak.type", fact.type_name.as_str().into()),
                ("adiak.category", fact.category.into()),
                ("adiak.subcategory", Value::String(&fact.subcategory)),
            ];
            description.add(name, fact.number.unwrap_or(Value::String(&fact.text)), &metadata);
        }
    }
}
