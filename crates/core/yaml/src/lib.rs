//! Reads YAML and JSON within [`Limits`]. No error quotes the text, which may be secret.
//!
//! [`read`] follows the parser's events, expands aliases, and has a [`Builder`] make each value. Two
//! layers are built on it: [`Node`] is a tree that keeps key order and quoting, and [`from_str`] and
//! [`kubernetes_documents`] give serde types. A caller that holds many documents, as a scan of manifests
//! does, brings its own builder, so that no second tree is made.

mod deserialize;
mod error;
mod node;
mod reader;
mod scalar;

pub use deserialize::{from_str, kubernetes_documents};
pub use error::{Error, ErrorKind};
pub use node::Node;
pub use reader::{Builder, Limits, read, read_json_stream};
pub use scalar::{Style, Typed};
