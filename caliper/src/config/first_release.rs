//! Keeps the specs working that users have copied from the first release, whose queries had their conditions in the
//! text: `{a b=c?then|else}`, `{a|else}` and `{1/a|else}`. They are rewritten into plain ones when the spec is read.

use super::conditions::{Condition, Conditional, Test};

const DEEPEST: usize = 16;

/// The position of the first `wanted` that lies in no braces.
fn find_outermost(text: &str, wanted: char) -> Option<usize> {
    let mut depth = 0_usize;
    text.find(|letter| {
        let is_it = letter == wanted && depth == 0;
        depth = depth.saturating_add_signed(isize::from(letter == '{') - isize::from(letter == '}'));
        is_it
    })
}

fn add(text: &str, outer: &[Condition], items: &mut Vec<(Vec<Condition>, String)>) {
    let (mut written, mut next) = (0, 0);
    while let Some(start) = text[next..].find('{').map(|found| next + found + 1).filter(|_| outer.len() < DEEPEST) {
        let Some(field) = find_outermost(&text[start..], '}').map(|length| &text[start..start + length]) else { break };
        next = start + field.len() + 1;
        let Some(bar) = find_outermost(field, '|') else { continue };
        items.push((outer.to_vec(), text[written..start - 1].to_owned()));
        written = next;
        let (name, value) = (&field[..bar], format!("{{{}}}", &field[..bar]));
        let (any_of, then) = name.split_once('?').unwrap_or((name.trim_start_matches("1/"), &value));
        let mut conditions = outer.to_vec();
        for test in any_of.split(' ').take(DEEPEST) {
            let (option, value) = test.split_once('=').unwrap_or((test, "true"));
            let tests = vec![Test { option: option.to_owned(), values: vec![value.to_owned()] }];
            let passed = [&conditions[..], &[Condition { tests: tests.clone(), is_negated: false }]].concat();
            add(then, &passed, items);
            conditions.push(Condition { tests, is_negated: true });
        }
        add(&field[bar + 1..], &conditions, items);
    }
    items.push((outer.to_vec(), text[written..].to_owned()));
}

/// Rewrites a query that has no conditions of today's kind.
pub(super) fn upgrade(query: &mut Conditional<String>) {
    if query.tests.is_empty() && query.items.iter().any(|(_, text)| text.contains('|')) {
        let text: String = query.items.drain(..).map(|(_, text)| text).collect();
        add(&text, &[], &mut query.items);
    }
}
