//! The stream of a watch of pods. The input's first byte says whether the rest is protobuf or JSON.

use http::header::CONTENT_TYPE;
use noderoll_core::model::{Pod, pod_wire};
use prost::Message;
use prost::encoding::bytes;
use serde_json::{Value, json};

use super::Parser;
use super::pods::enveloped;
use crate::kube::client::ChangeReader;

pub const WATCHES: Parser = Parser { name: "watches", examples, check };

fn examples() -> Vec<Vec<u8>> {
    let pod = |version: &str| json!({"metadata": {"uid": "a", "resourceVersion": version}, "spec": {"nodeName": "n"}});
    let events = [("ADDED", pod("7")), ("BOOKMARK", pod("8")), ("MODIFIED", pod("9")), ("DELETED", pod("10"))];
    let lines = events.iter().map(|(action, pod)| format!("{}\n", json!({"type": action, "object": pod})).into_bytes());
    let json = [b"j".to_vec()].into_iter().chain(lines).flatten().collect::<Vec<_>>();
    let protobuf = [b"p".to_vec()].into_iter().chain(events.iter().map(framed)).flatten().collect::<Vec<_>>();
    assert_eq!(read(&json, json.len()), read(&protobuf, protobuf.len()));
    vec![json, protobuf]
}

fn framed((action, pod): &(&str, Value)) -> Vec<u8> {
    let pod: pod_wire::Pod = serde_json::from_value(pod.clone()).unwrap();
    let (mut object, mut event) = (Vec::new(), Vec::new());
    bytes::encode(1, &enveloped(&pod.encode_to_vec()), &mut object);
    bytes::encode(1, &action.as_bytes().to_vec(), &mut event);
    bytes::encode(2, &object, &mut event);
    [u32::try_from(event.len()).unwrap().to_be_bytes().to_vec(), event].concat()
}

fn read(input: &[u8], piece: usize) -> Vec<Option<String>> {
    let Some((encoding, stream)) = input.split_first() else { return Vec::new() };
    let content_type = if *encoding == b'p' { "application/vnd.kubernetes.protobuf" } else { "application/json" };
    let mut reader = ChangeReader::new(&[(CONTENT_TYPE, content_type.parse().unwrap())].into_iter().collect());
    let changes = stream.chunks(piece).flat_map(|data| reader.read::<Pod>(data).collect::<Vec<_>>());
    let changes = changes.inspect(|change| assert!(change.as_ref().is_none_or(|change| !change.version.is_empty())));
    changes.map(|change| Some(format!("{:?}", change?))).collect()
}

fn check(input: &[u8]) -> bool {
    // The network may cut the stream anywhere.
    let whole = read(input, input.len());
    for piece in [1, 3, 50] {
        assert_eq!(read(input, piece), whole);
    }
    !whole.is_empty() && whole.iter().all(Option::is_some)
}
