//! Caliper's data model, and the `.cali` text format that stores it.
//!
//! A *record* is a set of attribute:value pairs. Pairs that many records share are *nodes* of a tree, and a record
//! refers to a whole branch by its last node. The other pairs are *immediate*: the record holds them itself.
//! An *attribute* is a node too, whose ancestors give its type, properties and metadata.
//!
//! `docs/file-format.md` specifies the text.
#![forbid(unsafe_code)]

pub mod globals;
mod line;
pub mod measure;
mod metadata;
pub mod names;
mod node;
mod properties;
pub mod read;
mod record;
pub mod spelling;
pub mod template;
pub mod text;
mod value;
mod write;

pub use line::{Beginning, Line};
pub use metadata::{Attribute, Metadata};
pub use node::{Node, NodeId, Tree};
pub use properties::{Properties, Scope};
pub use record::{Record, RecordBuf, Records};
pub use value::{Type, Value};
pub use write::Writer;
