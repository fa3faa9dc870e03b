//! Decodes the stream of a watch: lines of JSON, or protobuf messages that each follow their length.

use std::rc::Rc;

use bytes::{Buf, Bytes, BytesMut};
use noderoll_core::model::{Resource, protobuf_payload};
use prost::Message;
use serde::Deserialize;
use serde_json::value::RawValue;

/// One event of a watch.
#[derive(Debug)]
pub struct Change<T> {
    pub version: String,
    /// None for a bookmark, which only moves the version on.
    pub object: Option<Rc<T>>,
    pub exists: bool,
}

#[derive(Deserialize)]
struct JsonEvent<'a> {
    #[serde(rename = "type")]
    action: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// The tags are those of `WatchEvent` and `RawExtension` in k8s.io/apimachinery.
#[derive(Message)]
struct ProtobufEvent {
    #[prost(string, tag = "1")]
    action: String,
    #[prost(message, required, tag = "2")]
    object: Raw,
}

#[derive(Message)]
struct Raw {
    #[prost(bytes = "bytes", tag = "1")]
    raw: Bytes,
}

#[derive(Deserialize, Message)]
struct Versioned {
    #[prost(message, required, tag = "1")]
    metadata: Version,
}

#[derive(Deserialize, Message)]
#[serde(rename_all = "camelCase")]
struct Version {
    #[prost(string, tag = "6")]
    resource_version: String,
}

impl<T: Resource> Change<T> {
    fn new(action: &str, Versioned { metadata }: Versioned, object: impl FnOnce() -> Option<T>) -> Option<Self> {
        let object = match action {
            "BOOKMARK" => None,
            "ADDED" | "MODIFIED" | "DELETED" => Some(object()?.into()),
            _ => return None,
        };
        // A watch that was reopened from no version would start at the present, and miss what came between.
        let version = Some(metadata.resource_version).filter(|version| !version.is_empty())?;
        Some(Self { version, object, exists: action != "DELETED" })
    }

    fn from_json(line: &[u8]) -> Option<Self> {
        let JsonEvent { action, object } = serde_json::from_slice(line).ok()?;
        let object = object.get().as_bytes();
        Self::new(action, serde_json::from_slice(object).ok()?, || serde_json::from_slice(object).ok())
    }

    fn from_protobuf(message: Bytes) -> Option<Self> {
        let ProtobufEvent { action, object } = ProtobufEvent::decode(message).ok()?;
        let object = protobuf_payload(&object.raw)?;
        Self::new(&action, Versioned::decode(&object[..]).ok()?, || T::from_protobuf(&object))
    }
}

/// Keeps the start of an event until its end arrives.
pub struct ChangeReader {
    is_protobuf: bool,
    unread: BytesMut,
}

impl ChangeReader {
    /// For an answer with these headers.
    pub fn new(headers: &http::HeaderMap) -> Self {
        let content_type = headers.get(http::header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        Self { is_protobuf: content_type.is_some_and(|value| value.contains("protobuf")), unread: BytesMut::new() }
    }

    /// The changes that `data` completes. None stands for an error in the stream, such as an expired version.
    pub fn read<T: Resource>(&mut self, data: &[u8]) -> impl Iterator<Item = Option<Change<T>>> {
        self.unread.extend_from_slice(data);
        std::iter::from_fn(|| match self.is_protobuf {
            true => self.next_message().map(Change::from_protobuf),
            false => self.next_line().map(|line| Change::from_json(&line)),
        })
    }

    fn next_message(&mut self) -> Option<Bytes> {
        let (length, rest) = self.unread.split_first_chunk()?;
        let length = usize::try_from(u32::from_be_bytes(*length)).ok().filter(|length| *length <= rest.len())?;
        self.unread.advance(size_of::<u32>());
        Some(self.unread.split_to(length).freeze())
    }

    fn next_line(&mut self) -> Option<BytesMut> {
        self.unread.advance(self.unread.iter().take_while(|byte| **byte == b'\n').count());
        let end = self.unread.iter().position(|byte| *byte == b'\n')?;
        Some(self.unread.split_to(end))
    }
}
