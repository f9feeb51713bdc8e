//! Numbers by frame and metric, for only those frames that occur.
//!
//! A metric that adds up is always kept as each frame's own value, also if it has come as an inclusive one.

use caliper_format::measure::Combining;
use hashbrown::HashMap;

use crate::Frame;
use crate::frames::outward;

/// What some values have combined to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cell {
    /// For a mean, the sum.
    pub value: f64,
    /// How many values there have been.
    pub weight: f64,
}

/// A part of a `whole` without the digits that rounding errors have made, as when a sum is taken apart.
pub fn rounded(number: f64, whole: f64) -> f64 {
    // A logarithm would make every program load libm.
    let binary_exponent = (number.abs().max(whole.abs()).to_bits() >> 52) as i32 - 1023;
    let scale = 10_f64.powi(12 - binary_exponent * 3 / 10);
    if number.fract() == 0.0 || !(1.0..=1e22).contains(&scale) { number } else { (number * scale).round() / scale }
}

impl Cell {
    pub fn merge(&mut self, other: Cell, combining: Combining) {
        use Combining::*;
        self.value = match combining {
            Increment | Sum | MeanOfSums | SumOverRanks | Compound | Mean | Unknown => {
                let sum = self.value + other.value;
                // What is left of an inclusive value may be no more than a rounding error.
                if sum.fract() != 0.0 && sum.abs() < 1e-13 * other.value.abs() { 0.0 } else { sum }
            }
            _ if other.weight == 0.0 => self.value,
            _ if self.weight == 0.0 => other.value,
            Level | Greatest | GreatestOfSums => self.value.max(other.value),
            Least | LeastOfSums => self.value.min(other.value),
            Derived | Identity | SumOfLevels if self.value == other.value => self.value,
            Derived | Identity | SumOfLevels => f64::NAN,
        };
        self.weight += other.weight;
    }

    /// NaN if there is none.
    pub fn number(self, combining: Combining) -> f64 {
        match combining {
            _ if self.weight == 0.0 => f64::NAN,
            Combining::Mean => self.value / self.weight,
            _ => self.value,
        }
    }
}

/// See the module. Row 0 is the whole, and a parent comes before its children.
#[derive(Clone, Debug)]
pub(crate) struct Table {
    /// By row: its frame, and its parent's row.
    pub frames: Vec<(u32, u32)>,
    rows: HashMap<u32, u32>,
    /// By metric and row. Cells at the end may be missing, and so all are for a metric that does not occur.
    pub columns: Vec<Vec<Cell>>,
}

impl Default for Table {
    fn default() -> Table {
        Table { frames: vec![(0, 0)], rows: HashMap::new(), columns: Vec::new() }
    }
}

impl Table {
    /// A frame's row, which is added, with those around it, if it is new.
    pub fn row(&mut self, frame: usize, frames: &[Frame]) -> usize {
        let mut row = 0;
        let is_new = |&outer: &usize| self.rows.get(&(outer as u32)).inspect(|known| row = **known).is_none();
        for new in Vec::from_iter(outward(frame, frames).take_while(is_new)).into_iter().rev() {
            self.frames.push((new as u32, row));
            row = self.frames.len() as u32 - 1;
            self.rows.insert(new as u32, row);
        }
        row as usize
    }

    pub fn get(&self, row: usize, metric: usize) -> Cell {
        self.columns.get(metric).and_then(|column| column.get(row)).copied().unwrap_or_default()
    }

    pub fn column(&mut self, metric: usize) -> &mut Vec<Cell> {
        self.columns.resize_with(self.columns.len().max(metric + 1), Vec::new);
        &mut self.columns[metric]
    }

    pub fn cell(&mut self, row: usize, metric: usize) -> &mut Cell {
        let column = self.column(metric);
        column.resize(column.len().max(row + 1), Cell::default());
        &mut column[row]
    }

    /// The metrics that occur.
    pub fn metrics(&self) -> impl Iterator<Item = usize> {
        (0..self.columns.len()).filter(|&metric| !self.columns[metric].is_empty())
    }

    /// Merges another into it. Returns the rows that the other's have here.
    pub fn merge(&mut self, other: Table, frames: &[Frame], combining: impl Fn(usize) -> Combining) -> Vec<usize> {
        if self.frames.len() == 1 && self.columns.is_empty() {
            *self = other;
            return (0..self.frames.len()).collect();
        }
        let rows: Vec<_> = other.frames.iter().map(|&(frame, _)| self.row(frame as usize, frames)).collect();
        for (metric, column) in other.columns.into_iter().enumerate() {
            column
                .into_iter()
                .zip(&rows)
                .for_each(|(cell, &row)| self.cell(row, metric).merge(cell, combining(metric)));
        }
        rows
    }

    pub fn divide(&mut self, metric: usize, divisor: f64) {
        self.column(metric).iter_mut().for_each(|cell| cell.value /= divisor);
    }

    /// By row: the sum of a metric over the frame and all inside it.
    pub fn totals(&self, metric: usize) -> Vec<Cell> {
        let mut totals: Vec<_> = (0..self.frames.len()).map(|row| self.get(row, metric)).collect();
        for (row, &(_, parent)) in self.frames.iter().enumerate().skip(1).rev() {
            let inner = totals[row];
            totals[parent as usize].merge(inner, Combining::Sum);
        }
        totals
    }
}
