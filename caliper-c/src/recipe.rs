//! The recipes that `cali::ConfigManager` holds as channel controllers.

use std::ffi::{c_char, c_uint, c_void};

use caliper::{Channel, Recipe, on_own_stack};

use crate::convert::{INVALID_ID, Id, Sink, send, text};

/// The answer to a `cali_impl_topic`. Each pair is two strings.
fn answer(recipe: &Recipe, topic: c_uint, level: &str) -> Vec<String> {
    let flat = |pairs: Vec<(String, String)>| pairs.into_iter().flat_map(|(name, value)| [name, value]).collect();
    match topic {
        0 => vec![recipe.name().to_owned()],
        1 => {
            let own = recipe.options().map(|(name, value)| (name.to_owned(), value.to_owned()));
            flat(own.chain(recipe.other_values().iter().cloned()).collect())
        }
        2 => recipe.enabled_options().map(str::to_owned).collect(),
        3 => flat(recipe.own_settings()),
        4 => flat(recipe.option_settings()),
        5 => flat(recipe.settings()),
        6 => flat(recipe.globals().to_vec()),
        7 => vec![recipe.option_clauses(level)],
        _ => Vec::new(),
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_recipe_tell(
    recipe: &Recipe,
    topic: c_uint,
    level: *const c_char,
    sink: Sink,
    context: *mut c_void,
) {
    // SAFETY: the caller has a C string, and a function that takes its context.
    unsafe {
        let answers = on_own_stack(|| answer(recipe, topic, &text(level)));
        answers.iter().flatten().for_each(|answer| send(sink, context, answer.as_bytes()));
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_recipe_create(recipe: &Recipe) -> Id {
    recipe.create().map_or(INVALID_ID, Channel::id)
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_recipe_flush(recipe: &Recipe) {
    recipe.flush();
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_recipe_release(recipe: Box<Recipe>) {
    on_own_stack(|| drop(recipe));
}
