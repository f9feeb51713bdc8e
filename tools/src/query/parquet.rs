//! The parquet format. Each column is optional, and compressed with Snappy.

use std::io::{self, Write};
use std::sync::Arc;

use caliper_format::{Type, Value};
use caliper_query::{FormatSpec, Heading, Sheet};
use hashbrown::HashMap;
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type as Field;

pub(super) static SPEC: FormatSpec = FormatSpec {
    name: "parquet",
    description: "Typed columns, for pandas, DuckDB and Spark. Only cali-query writes it",
    extension: "parquet",
    options: &[],
    create: Ok(|_, query| Sheet::formatter(query, write)),
};

/// A group of rows waits in memory until it has so many cells, or so many bytes of different texts.
const MOST_CELLS: usize = 1 << 21;
const MOST_TEXT: usize = 1 << 26;

enum Values {
    Flags(Vec<bool>),
    Integers(Vec<i64>),
    Doubles(Vec<f64>),
    Texts(Vec<ByteArray>),
}

fn field(Heading { title, value_type }: &Heading) -> Result<(Arc<Field>, Values)> {
    let (physical, logical, values) = match value_type {
        Type::Bool => (Physical::BOOLEAN, None, Values::Flags(Vec::new())),
        Type::Int | Type::Uint => {
            (Physical::INT64, Some(LogicalType::integer(64, *value_type == Type::Int)), Values::Integers(Vec::new()))
        }
        Type::Double => (Physical::DOUBLE, None, Values::Doubles(Vec::new())),
        _ => (Physical::BYTE_ARRAY, Some(LogicalType::String), Values::Texts(Vec::new())),
    };
    let field =
        Field::primitive_type_builder(title, physical).with_repetition(Repetition::OPTIONAL).with_logical_type(logical);
    Ok((Arc::new(field.build()?), values))
}

struct Writer {
    file: SerializedFileWriter<Vec<u8>>,
    /// With 1 for each row that has a value, and else 0.
    columns: Vec<(Values, Vec<i16>)>,
    /// The texts of the present group, by their bytes, which need not be UTF-8.
    texts: HashMap<Vec<u8>, ByteArray>,
    text_size: usize,
}

impl Writer {
    fn new(headings: &[Heading]) -> Result<Writer> {
        let (fields, values): (_, Vec<_>) = headings.iter().map(field).collect::<Result<_>>()?;
        let schema = Field::group_type_builder("caliper").with_fields(fields).build()?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        Ok(Writer {
            file: SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties))?,
            columns: values.into_iter().map(|values| (values, Vec::new())).collect(),
            texts: HashMap::new(),
            text_size: 0,
        })
    }

    fn add(&mut self, cells: &[Option<Value<'_>>]) {
        for ((values, presence), cell) in self.columns.iter_mut().zip(cells) {
            presence.push(cell.is_some().into());
            match (values, *cell) {
                (_, None) => {}
                (Values::Flags(all), Some(value)) => all.push(value == Value::Bool(true)),
                (Values::Integers(all), Some(value)) => all.push(value.parts().1 as i64),
                (Values::Doubles(all), Some(value)) => all.extend(value.as_double()),
                (Values::Texts(all), Some(value @ Value::String(bytes))) => {
                    let text = self.texts.entry_ref(bytes).or_insert_with(|| {
                        self.text_size += bytes.len();
                        value.to_string().into_bytes().into()
                    });
                    all.push(text.clone());
                }
                (Values::Texts(all), Some(value)) => all.push(value.to_string().into_bytes().into()),
            }
        }
    }

    fn cell_count(&self) -> usize {
        self.columns.first().map_or(0, |(_, presence)| presence.len() * self.columns.len())
    }

    fn end_group(&mut self) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        for (values, presence) in &mut self.columns {
            let (Some(mut column), presence) = (group.next_column()?, std::mem::take(presence)) else { break };
            match values {
                Values::Flags(all) => {
                    column.typed::<BoolType>().write_batch(&std::mem::take(all), Some(&presence), None)
                }
                Values::Integers(all) => {
                    column.typed::<Int64Type>().write_batch(&std::mem::take(all), Some(&presence), None)
                }
                Values::Doubles(all) => {
                    column.typed::<DoubleType>().write_batch(&std::mem::take(all), Some(&presence), None)
                }
                Values::Texts(all) => {
                    column.typed::<ByteArrayType>().write_batch(&std::mem::take(all), Some(&presence), None)
                }
            }?;
            column.close()?;
        }
        (self.texts, self.text_size) = Default::default();
        group.close().map(drop)
    }
}

fn write(sheet: Sheet, out: &mut dyn Write) -> io::Result<()> {
    let mut headings = sheet.headings();
    // Not all readers take a file without columns.
    headings.extend(
        headings.is_empty().then(|| Heading { title: caliper_query::PATH.to_owned(), value_type: Type::String }),
    );
    let mut writer = Writer::new(&headings)?;
    sheet.each_row(|cells| {
        writer.add(cells);
        if writer.cell_count() >= MOST_CELLS || writer.text_size >= MOST_TEXT {
            writer.end_group()?;
            out.write_all(&std::mem::take(writer.file.inner_mut()))?;
        }
        Ok(())
    })?;
    if writer.cell_count() > 0 {
        writer.end_group()?;
    }
    out.write_all(&writer.file.into_inner()?)
}
