//! Where Podman's Docker socket differs from Docker's.

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;
use tokio_util::codec::LengthDelimitedCodec;
use tokio_util::io::StreamReader;

/// Podman has states of its own, such as the health `reset`, and bollard refuses a whole reply for one.
/// This reads such a reply again, without the fields that it could not understand.
pub fn leniently<T: DeserializeOwned>(answer: Result<T, bollard::errors::Error>) -> Result<T, bollard::errors::Error> {
    let Err(bollard::errors::Error::JsonDataError { contents, .. }) = &answer else { return answer };
    let mut reply: Value = serde_json::from_str(contents)?;
    loop {
        let path = match serde_path_to_error::deserialize(&reply) {
            Ok(understood) => return Ok(understood),
            Err(error) => error.path().clone(),
        };
        let field = path.iter().try_fold(&mut reply, |owner, step| match step {
            Segment::Seq { index } => owner.get_mut(index),
            Segment::Map { key } => owner.get_mut(key),
            _ => None,
        });
        match field.filter(|field| field.is_string()) {
            Some(field) => *field = Value::Null,
            None => return answer,
        }
    }
}

/// A container's output. bollard would first inspect the container, and could not do so leniently.
pub async fn logs(
    socket: &str,
    container_id: &str,
    options: &impl serde::Serialize,
    has_terminal: bool,
) -> reqwest::Result<BoxStream<'static, std::io::Result<Bytes>>> {
    let client = crate::base::http::client_builder().unix_socket(socket).no_proxy().tls_certs_only([]).build()?;
    let request = client.get(format!("http://podman/containers/{container_id}/logs")).query(options);
    let body = request.send().await?.error_for_status()?.bytes_stream().map_err(std::io::Error::other);
    if has_terminal {
        return Ok(body.boxed());
    }
    // Each frame's header is four bytes that name the stream, and four of length.
    let frames = LengthDelimitedCodec::builder().length_field_offset(4).new_read(StreamReader::new(body));
    Ok(frames.map_ok(Bytes::from).boxed())
}
