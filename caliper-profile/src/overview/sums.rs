//! The rows of an overview that add up: those of samples, regions, the heap and files. Each key has one row.

use caliper_format::{Metadata, Node, NodeId, Record, RecordBuf, Records, Tree, Value};
use hashbrown::HashMap;

use super::names::sample;
use super::schema::{self, KEYS, METRICS, Role};

/// The end of a branch, unless that is empty.
type Tip = Option<NodeId>;

/// What tells a row from the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Key {
    /// Its regions, and then its functions.
    pub path: Tip,
    /// Its values for [`KEYS`], each as a node without a parent.
    pub others: [Tip; KEYS.len()],
}

#[derive(Clone, Debug)]
pub(super) struct Row {
    pub key: Key,
    /// By the position in [`METRICS`]. NaN is none.
    pub values: [f64; METRICS.len()],
    /// For a process's record of a region: its seconds outside MPI.
    pub useful: Option<f64>,
}

impl Key {
    /// Its value for one of [`KEYS`].
    pub fn get<'a>(&self, name: &str, metadata: &'a Metadata) -> Option<Value<'a>> {
        Some(metadata.node(self.others[schema::key(name)?]?).value)
    }

    /// Gives one of [`KEYS`] a value.
    pub fn set(&mut self, name: &str, value: Value<'_>, metadata: &mut Metadata) {
        if let Some(position) = schema::key(name) {
            let attribute = schema::key_attribute(name, KEYS[position].1, metadata);
            self.others[position] = Some(metadata.intern(Node { attribute, parent: None, value }));
        }
    }

    /// Adds a function at the end of its path.
    pub fn call(&mut self, function: &str, metadata: &mut Metadata) {
        let attribute = schema::function_attribute(metadata);
        self.path = Some(metadata.intern(Node { attribute, parent: self.path, value: function.into() }));
    }
}

impl Row {
    pub fn new(key: Key) -> Row {
        Row { key, values: [f64::NAN; METRICS.len()], useful: None }
    }

    /// Its value for one of [`METRICS`].
    pub fn get(&self, name: &str) -> Option<f64> {
        Some(self.values[schema::metric(name)?]).filter(|value| !value.is_nan())
    }

    /// Gives one of [`METRICS`] a value, or takes that away.
    pub fn set(&mut self, name: &str, value: Option<f64>) {
        if let Some(position) = schema::metric(name) {
            self.values[position] = value.unwrap_or(f64::NAN);
        }
    }
}

/// Interns a node with the value of another.
fn copy(source: NodeId, attribute: NodeId, parent: Tip, metadata: &mut Metadata) -> NodeId {
    let mut own = RecordBuf::default();
    own.push(attribute, metadata.node(source).value);
    metadata.intern(Node { attribute, parent, value: own.view().value(0) })
}

/// What a branch of the input has besides its path.
#[derive(Clone, Copy, Debug, Default)]
struct Branch {
    others: [Tip; KEYS.len()],
    /// For the sampler's own rows: whether the thread was running.
    is_running: Option<bool>,
}

/// Makes rows of records. It works out each node of the input once.
#[derive(Debug, Default)]
pub(super) struct Reader {
    /// By the attribute's index.
    roles: Vec<Role>,
    function: Option<NodeId>,
    /// Where the regions, or else the functions, of a branch lead from a path.
    paths: HashMap<(Tip, NodeId, bool), Tip>,
    branches: HashMap<NodeId, Branch>,
}

impl Reader {
    fn role(&mut self, attribute: NodeId, metadata: &Metadata) -> Role {
        let new = &metadata.attributes()[self.roles.len()..];
        self.roles.extend(new.iter().map(|attribute| Role::of(attribute, metadata)));
        self.roles[metadata.attribute(attribute).index]
    }

    /// The nodes of a branch that are not known yet, outermost first, and the one before them.
    fn new_nodes(tip: NodeId, metadata: &Metadata, is_known: impl Fn(NodeId) -> bool) -> (Vec<NodeId>, Tip) {
        let mut new = Vec::from_iter(metadata.branch(tip).map(|(id, _)| id).take_while(|&id| !is_known(id)));
        new.reverse();
        let known = new.first().map_or(Some(tip), |&first| metadata.node(first).parent);
        (new, known)
    }

    fn descend(&mut self, from: Tip, tip: NodeId, wanted: Role, metadata: &mut Metadata) -> Tip {
        let is_function = wanted == Role::Function;
        let (new, known) = Self::new_nodes(tip, metadata, |id| self.paths.contains_key(&(from, id, is_function)));
        let mut path = known.map_or(from, |known| self.paths[&(from, known, is_function)]);
        for id in new {
            let own = metadata.node(id).attribute;
            if self.role(own, metadata) == wanted {
                let function = *self.function.get_or_insert_with(|| schema::function_attribute(metadata));
                path = Some(copy(id, if is_function { function } else { own }, path, metadata));
            }
            self.paths.insert((from, id, is_function), path);
        }
        path
    }

    fn branch(&mut self, tip: NodeId, metadata: &mut Metadata) -> Branch {
        let (new, known) = Self::new_nodes(tip, metadata, |id| self.branches.contains_key(&id));
        let mut branch = known.map(|known| self.branches[&known]).unwrap_or_default();
        for id in new {
            match self.role(metadata.node(id).attribute, metadata) {
                Role::Key(position) => {
                    let attribute = schema::key_attribute(KEYS[position].0, KEYS[position].1, metadata);
                    branch.others[position] = Some(copy(id, attribute, None, metadata));
                }
                Role::State => branch.is_running = Some(metadata.node(id).value == "running".into()),
                _ => {}
            }
            self.branches.insert(id, branch);
        }
        branch
    }

    /// A sample of the sampler's own rows stands for `period` seconds.
    pub fn row(&mut self, record: Record<'_>, period: f64, metadata: &mut Metadata) -> Row {
        let (mut row, mut is_running, mut count) = (Row::new(Key::default()), None, 1.0);
        for wanted in [Role::Region, Role::Function] {
            // What a record lists last is outermost.
            for &tip in record.nodes.iter().rev() {
                row.key.path = self.descend(row.key.path, tip, wanted, metadata);
            }
        }
        for &tip in record.nodes {
            let branch = self.branch(tip, metadata);
            row.key.others = std::array::from_fn(|position| row.key.others[position].or(branch.others[position]));
            is_running = is_running.or(branch.is_running);
        }
        for (attribute, value) in record.values() {
            let number = value.as_double().filter(|number| number.is_finite());
            match (self.role(attribute, metadata), number) {
                (Role::Key(position), _) => row.key.set(KEYS[position].0, value, metadata),
                (Role::Metric(position, factor), Some(number)) => row.values[position] = number * factor,
                (Role::Count, Some(number)) => count = number,
                (Role::UsefulTime, Some(number)) => row.useful = Some(number / 1e9),
                (Role::RunningTime, _) => {
                    [sample::TIME, sample::CPU].into_iter().for_each(|name| row.set(name, number))
                }
                _ => {}
            }
        }
        if let Some(is_running) = is_running {
            row.set(sample::TIME, Some(count * period));
            row.set(sample::CPU, is_running.then_some(count * period));
            // Code without lines has the line 0.
            if row.key.get(sample::LINE, metadata).is_some_and(|line| line.parts().2.ends_with(b":0")) {
                row.key
                    .others
                    .iter_mut()
                    .zip(KEYS)
                    .filter(|(_, key)| key.0 == sample::LINE)
                    .for_each(|own| *own.0 = None);
            }
        }
        row
    }
}

/// See the module.
#[derive(Debug, Default)]
pub(super) struct Sums {
    rows: Vec<Row>,
    positions: HashMap<Key, usize>,
}

impl Sums {
    /// A row without a number is left out.
    pub fn add(&mut self, row: Row) {
        if row.values.iter().all(|value| value.is_nan()) {
            return;
        }
        let position = *self.positions.entry(row.key).or_insert(self.rows.len());
        let Some(known) = self.rows.get_mut(position) else { return self.rows.push(row) };
        for (sum, value) in known.values.iter_mut().zip(row.values).filter(|(_, value)| !value.is_nan()) {
            *sum = if sum.is_nan() { value } else { *sum + value };
        }
    }

    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// Takes all rows out, so that they can be added again with changes.
    pub fn take(&mut self) -> Vec<Row> {
        std::mem::take(self).rows
    }

    /// Turns sums over ranks into means, for the metrics that a job has so.
    pub fn divide(&mut self, ranks: f64) {
        for row in &mut self.rows {
            row.values.iter_mut().zip(&METRICS).filter(|(_, metric)| metric.is_mean).for_each(|own| *own.0 /= ranks);
        }
    }

    pub fn write(&self, records: &mut Records, metadata: &mut Metadata) {
        let (attributes, mut record) = (METRICS.each_ref().map(|own| own.attribute(metadata)), RecordBuf::default());
        for Row { key, values, .. } in &self.rows {
            let chain = |parent, &own| Some(copy(own, metadata.node(own).attribute, parent, metadata));
            let others = key.others.iter().flatten().fold(None, chain);
            record.clear();
            record.nodes.extend(key.path.into_iter().chain(others));
            for (&attribute, &value) in attributes.iter().zip(values).filter(|(_, value)| !value.is_nan()) {
                record.push(attribute, Value::Double(crate::rounded(value, 0.0)));
            }
            records.push(record.view());
        }
    }
}
