//! Qualified names from the scopes and types in DWARF. Only flushes call.
//!
//! GCC gives no linkage name to a function that other files cannot call, such as a lambda in an ordinary function. Its
//! name is put together here as a demangler would write it, so that it is the same in a build that does not inline it.

use std::sync::Arc;

use gimli::{AttributeValue, DwTag};
use hashbrown::HashMap;

use super::demangle::{demangled, is_mangled};
use super::dwarf::{Entry, EntryId, Unit, is_class};

/// How deep types may lie in each other. The stack is limited, and damaged DWARF may have circles.
const MOST_DEPTH: usize = 100;
/// A template's argument that is longer than this keeps the compiler's spelling, since each level can double it.
const LONGEST_ARGUMENT: usize = 2000;
const CALL: &str = "operator()";
pub(super) const ANONYMOUS: &str = "(anonymous namespace)";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Language {
    C,
    Cpp,
    Fortran,
    Other,
}

pub(super) fn language(entry: Entry) -> Language {
    let declaration = entry.declaration();
    let Some(AttributeValue::Language(language)) = declaration.unit.root().own(gimli::DW_AT_language) else {
        // The units that `dwz` makes have none.
        return if declaration.has(gimli::DW_AT_prototyped) { Language::C } else { Language::Cpp };
    };
    match language.static_string().and_then(|name| name.strip_prefix("DW_LANG_")).unwrap_or_default() {
        name if name.starts_with("C_plus_plus") || name == "HIP" => Language::Cpp,
        name if name.starts_with("Fortran") => Language::Fortran,
        "C" | "C89" | "C99" | "C11" | "C17" | "C23" | "Mips_Assembler" => Language::C,
        _ => Language::Other,
    }
}

/// The major version, if the compiler was GCC. It says `GNU C++17 12.2.0 -O2`.
fn gcc_version(unit: &'static Unit) -> Option<u32> {
    unit.root().text(gimli::DW_AT_producer)?.strip_prefix("GNU ")?.split([' ', '.']).nth(1)?.parse().ok()
}

/// The name that a function's symbol has or would have, where DWARF tells it.
pub(super) fn linkage_name(function: Entry) -> Option<&'static str> {
    let given = function.text(gimli::DW_AT_linkage_name).or_else(|| function.text(gimli::DW_AT_MIPS_linkage_name));
    given.or_else(|| function.name().filter(|name| is_mangled(name) || name.contains("._omp_")))
}

fn demangled_name(function: Entry) -> Option<String> {
    linkage_name(function).map(demangled).filter(|name| !is_mangled(name))
}

/// GCC's words for the types of integers, as a demangler has them.
fn respelled(name: &str) -> String {
    const WORDS: [(&str, &str); 7] = [
        ("long long unsigned int", "unsigned long long"),
        ("long unsigned int", "unsigned long"),
        ("short unsigned int", "unsigned short"),
        ("long int", "long"),
        ("short int", "short"),
        ("__int128 unsigned", "unsigned __int128"),
        ("{anonymous}", ANONYMOUS),
    ];
    WORDS.iter().fold(name.to_owned(), |name, (gcc, usual)| name.replace(gcc, usual))
}

/// A template's name and its arguments.
fn split_arguments(name: &str) -> Option<(&str, Vec<&str>)> {
    let list = name.strip_suffix('>')?;
    let (mut depth, mut end, mut arguments) = (0, list.len(), Vec::new());
    for (position, byte) in list.bytes().enumerate().rev() {
        match byte {
            b'<' | b',' if depth == 0 => {
                arguments.push(list[position + 1..end].trim());
                end = position;
                if byte == b'<' {
                    arguments.reverse();
                    return Some((&list[..position], arguments));
                }
            }
            b'>' | b')' => depth += 1,
            b'<' | b'(' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// The children with one of two tags, with each pack of them unpacked. They are those of the declaration, unless that
/// only stands in for one in a type unit.
fn listed(entry: Entry, tags: [DwTag; 2], pack: DwTag) -> Vec<Entry> {
    let unpacked = |child: Entry| if child.tag() == pack { child.children() } else { vec![child] };
    let chain: Vec<_> = entry.chain().collect();
    let mut lists = chain.iter().rev().map(|entry| {
        entry.children().into_iter().flat_map(unpacked).filter(|child| tags.contains(&child.tag())).collect::<Vec<_>>()
    });
    lists.find(|list| !list.is_empty()).unwrap_or_default()
}

fn template_parameters(entry: Entry) -> Vec<Entry> {
    let tags = [gimli::DW_TAG_template_type_parameter, gimli::DW_TAG_template_value_parameter];
    let mut all = listed(entry, tags, gimli::DW_TAG_GNU_template_parameter_pack);
    // GCC may list those of a member function twice.
    let (first, second) = all.split_at(all.len() / 2);
    let names = |half: &[Entry]| half.iter().map(|parameter| parameter.name()).collect::<Option<Vec<_>>>();
    if names(first).is_some_and(|first| Some(first) == names(second)) {
        all.truncate(all.len() / 2);
    }
    all
}

fn parameters(function: Entry) -> Vec<Entry> {
    let tags = [gimli::DW_TAG_formal_parameter, gimli::DW_TAG_unspecified_parameters];
    listed(function, tags, gimli::DW_TAG_GNU_formal_parameter_pack)
}

fn type_of(entry: Entry) -> Option<Entry> {
    entry.reference(gimli::DW_AT_type)
}

/// The type without `const` and its relatives.
fn unqualified_type(entry: Entry) -> Option<Entry> {
    const QUALIFIERS: [DwTag; 3] = [gimli::DW_TAG_const_type, gimli::DW_TAG_volatile_type, gimli::DW_TAG_restrict_type];
    let mut types = std::iter::successors(type_of(entry), |&outer| type_of(outer)).take(MOST_DEPTH);
    types.find(|inner| !QUALIFIERS.contains(&inner.tag()))
}

/// Whether an unnamed class is the type of a lambda. GCC calls its constructors `<lambda>`.
fn is_closure(class: Entry) -> bool {
    let is_its = |name: &str| name.starts_with(CALL) || name.trim_start_matches('~') == "<lambda>";
    class.children().iter().any(|member| member.tag() == gimli::DW_TAG_subprogram && member.name().is_some_and(is_its))
}

/// The variable outside all functions that a lambda is the value of.
fn variable_of(closure: Entry) -> Option<&'static str> {
    let scope =
        Some(closure.scope().unwrap_or(closure.unit.root())).filter(|it| it.tag() != gimli::DW_TAG_subprogram)?;
    let has_it = |variable: &Entry| unqualified_type(*variable).is_some_and(|its| its.id() == closure.id());
    scope.children().into_iter().filter(|child| child.tag() == gimli::DW_TAG_variable).find(has_it)?.name()
}

#[derive(Default)]
pub(super) struct Scopes {
    known: HashMap<EntryId, Arc<str>>,
    depth: usize,
}

impl Scopes {
    /// A function's whole name. That of a template starts with its result.
    pub fn function(&mut self, function: Entry) -> String {
        let is_template = function.name().and_then(split_arguments).is_some() && language(function) == Language::Cpp;
        let class = || function.scope().and_then(Entry::name).and_then(|name| name.split('<').next());
        let is_constructor = || function.name().and_then(|name| name.split('<').next()) == class();
        if !is_template || is_constructor() || demangled_name(function).is_some() {
            return self.qualified(function).to_string();
        }
        let is_generic_lambda = function.scope().is_some_and(|scope| is_class(scope.tag()) && scope.name().is_none());
        let result = if is_generic_lambda { "auto".to_owned() } else { self.spelled(type_of(function), String::new()) };
        format!("{result} {}", self.qualified(function))
    }

    /// The name that what is declared in a scope starts with. It has no result that may itself be declared there.
    fn of_scope(&mut self, scope: Entry) -> String {
        let has_plain_result = || type_of(scope).is_none_or(|result| result.tag() == gimli::DW_TAG_base_type);
        match scope.tag() == gimli::DW_TAG_subprogram && has_plain_result() {
            true => self.function(scope),
            false => self.qualified(scope).to_string(),
        }
    }

    /// The name of a namespace, type or function, after those of its scopes.
    fn qualified(&mut self, entry: Entry) -> Arc<str> {
        let id = entry.declaration().id();
        if !self.known.contains_key(&id) {
            self.known.insert(id, "?".into());
            self.depth += 1;
            if self.depth < MOST_DEPTH {
                let name = self.put_together(entry);
                self.known.insert(id, name.into());
            }
            self.depth -= 1;
        }
        self.known[&id].clone()
    }

    fn put_together(&mut self, entry: Entry) -> String {
        let (tag, scope) = (entry.tag(), entry.scope());
        let own = match (entry.name(), tag) {
            (None, gimli::DW_TAG_namespace) => ANONYMOUS.to_owned(),
            (None, _) if is_class(tag) => self.unnamed(entry),
            (name, gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine) => {
                let is_template = name.and_then(split_arguments).is_some();
                if let Some(name) = demangled_name(entry) {
                    return name;
                }
                let (name, is_gcc) = (name.unwrap_or("?"), gcc_version(entry.declaration().unit).is_some());
                match (language(entry), scope.filter(|scope| scope.tag() == gimli::DW_TAG_module)) {
                    (Language::Fortran, Some(module)) if is_gcc => {
                        return format!("__{}_MOD_{name}", self.qualified(module));
                    }
                    (Language::Fortran, None) if is_gcc && entry.has(gimli::DW_AT_main_subprogram) => {
                        return "MAIN__".into();
                    }
                    // This is `main`, or is declared `extern "C"`.
                    (Language::Cpp, _) if entry.has(gimli::DW_AT_external) && !is_template && scope.is_none() => {
                        name.into()
                    }
                    (Language::Cpp, _) => self.with_arguments(entry, name) + &self.signature(entry),
                    _ => name.to_owned(),
                }
            }
            (name, _) => self.with_arguments(entry, name.unwrap_or("?")),
        };
        match scope {
            Some(scope) => format!("{}::{own}", self.of_scope(scope)),
            None => own,
        }
    }

    /// GCC spells the types of all lambdas in a function alike, so a template's arguments are spelled afresh.
    fn with_arguments(&mut self, entry: Entry, name: &str) -> String {
        let Some((template, arguments)) = split_arguments(name) else { return respelled(name) };
        let given = Some(template_parameters(entry)).filter(|given| given.len() == arguments.len()).unwrap_or_default();
        let spelled = arguments.iter().enumerate().map(|(position, text)| {
            let parameter = given.get(position).filter(|it| it.tag() == gimli::DW_TAG_template_type_parameter);
            let own = parameter.map(|&parameter| self.spelled(type_of(parameter), String::new()));
            own.filter(|own| own.len() <= LONGEST_ARGUMENT && !own.contains('?')).unwrap_or_else(|| respelled(text))
        });
        let list = spelled.collect::<Vec<_>>().join(", ");
        format!("{template}<{list}{}>", if list.ends_with('>') { " " } else { "" })
    }

    fn parameter_list(&mut self, function: Entry) -> String {
        let written = parameters(function).into_iter().filter(|parameter| !parameter.has(gimli::DW_AT_artificial));
        let spelled = written.map(|parameter| match parameter.tag() {
            gimli::DW_TAG_unspecified_parameters => "...".to_owned(),
            // `const int` is the same as `int` for a parameter.
            _ => {
                let mut name = self.spelled(unqualified_type(parameter), String::new());
                name.truncate(name.trim_end_matches(" const").len());
                name
            }
        });
        format!("({})", spelled.collect::<Vec<_>>().join(", "))
    }

    fn signature(&mut self, function: Entry) -> String {
        let this = parameters(function).first().copied().filter(|first| first.has(gimli::DW_AT_artificial));
        let object = this.and_then(unqualified_type).and_then(type_of);
        let is_const = object.is_some_and(|object| object.tag() == gimli::DW_TAG_const_type);
        self.parameter_list(function) + if is_const { " const" } else { "" }
    }

    /// The parameters of a lambda. Those of a generic one are known only as far as they are `auto`.
    fn lambda_parameters(&mut self, closure: Entry) -> String {
        let call = closure.children().into_iter().find(|member| member.name().is_some_and(|it| it.starts_with(CALL)));
        match call {
            Some(call) if call.name() == Some(CALL) => self.parameter_list(call),
            Some(call) => {
                let all: Vec<_> =
                    (1..=template_parameters(call).len()).map(|number| format!("auto:{number}")).collect();
                format!("({})", all.join(", "))
            }
            None => "()".to_owned(),
        }
    }

    /// Lambdas are numbered in the order of the source. From GCC 13 on, those with other parameters do not count.
    fn unnamed(&mut self, class: Entry) -> String {
        let class = class.declaration();
        let place = |it: Entry| (it.number(gimli::DW_AT_decl_line), it.number(gimli::DW_AT_decl_column), it.offset);
        let (is_lambda, own_place) = (is_closure(class), place(class));
        let earlier = class.unnamed_neighbours().filter(|&it| place(it) < own_place && is_closure(it) == is_lambda);
        if !is_lambda {
            return format!("{{unnamed type#{}}}", earlier.count() + 1);
        }
        let (list, counts_all) = (self.lambda_parameters(class), gcc_version(class.unit).is_some_and(|it| it < 13));
        if let Some(variable) = variable_of(class) {
            return format!("{variable}::{{lambda{list}#1}}");
        }
        let number = earlier.filter(|&other| counts_all || self.lambda_parameters(other) == list).count() + 1;
        format!("{{lambda{list}#{number}}}")
    }

    /// A type, and then what is derived from it, such as ` const*`.
    fn spelled(&mut self, mut next: Option<Entry>, mut derived: String) -> String {
        let enclosed = |derived: &str| if derived.is_empty() { String::new() } else { format!("({derived})") };
        for _ in 0..MOST_DEPTH {
            let Some(entry) = next else { return format!("void{derived}") };
            next = type_of(entry);
            derived = match entry.tag() {
                gimli::DW_TAG_pointer_type => format!("*{derived}"),
                gimli::DW_TAG_reference_type => format!("&{derived}"),
                gimli::DW_TAG_rvalue_reference_type => format!("&&{derived}"),
                gimli::DW_TAG_const_type if !derived.starts_with(" const") => format!(" const{derived}"),
                gimli::DW_TAG_volatile_type => format!(" volatile{derived}"),
                gimli::DW_TAG_const_type | gimli::DW_TAG_restrict_type => derived,
                // A class without a name is known by its typedef.
                gimli::DW_TAG_typedef
                    if next.is_none_or(|it| !is_class(it.tag()) || it.name().is_some() || is_closure(it)) =>
                {
                    derived
                }
                gimli::DW_TAG_subroutine_type if self.depth < MOST_DEPTH => {
                    self.depth += MOST_DEPTH / 10;
                    let list = self.parameter_list(entry);
                    self.depth -= MOST_DEPTH / 10;
                    format!(" {}{list}", enclosed(&derived))
                }
                gimli::DW_TAG_ptr_to_member_type => {
                    let class = entry.reference(gimli::DW_AT_containing_type).map(|class| self.qualified(class));
                    format!(" {}::*{derived}", class.as_deref().unwrap_or("?"))
                }
                gimli::DW_TAG_array_type => {
                    let length = |range: Entry| {
                        range.number(gimli::DW_AT_upper_bound).map(|last| last.wrapping_add(1).to_string())
                    };
                    let lengths =
                        entry.children().into_iter().map(|range| format!("[{}]", length(range).unwrap_or_default()));
                    format!(" {} {}", enclosed(&derived), lengths.collect::<String>()).replace("  ", " ")
                }
                _ => return format!("{}{derived}", self.qualified(entry)),
            };
        }
        "?".to_owned()
    }
}
