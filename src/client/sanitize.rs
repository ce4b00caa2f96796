//! Makes any status readable. tonic panics on details that are not base64, and replaces the code
//! with `UNKNOWN` if the message is not UTF-8. A proxy may send either.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use http::{HeaderMap, HeaderValue, Response};
use http_body::Frame;
use http_body_util::BodyExt;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};
use tonic::{Status, body::Body};

/// A status comes in the trailers, or in the headers of a reply with no messages.
pub fn sanitize(mut response: Response<Body>) -> Response<Body> {
    sanitize_fields(response.headers_mut());
    let sanitize_frame = |mut frame: Frame<_>| {
        if let Some(trailers) = frame.trailers_mut() {
            sanitize_fields(trailers);
        }
        frame
    };
    response.map(|body| Body::new(body.map_frame(sanitize_frame)))
}

fn sanitize_fields(fields: &mut HeaderMap) {
    if let Some(message) = fields.get_mut(Status::GRPC_MESSAGE) {
        let text = percent_decode(message.as_bytes()).decode_utf8_lossy();
        let encoded = utf8_percent_encode(&text, NON_ALPHANUMERIC).to_string();
        *message = encoded.try_into().expect("it is printable ASCII");
    }
    let details = fields.remove(Status::GRPC_STATUS_DETAILS);
    if let Some(details) = details.and_then(first_base64) {
        fields.insert(Status::GRPC_STATUS_DETAILS, details);
    }
}

/// The first value, if it is base64. A proxy may join the values of a repeated field with commas.
fn first_base64(values: HeaderValue) -> Option<HeaderValue> {
    let first = values.to_str().ok()?.split(',').next()?;
    let unpadded = first.trim().trim_end_matches('=');
    BASE64_STANDARD_NO_PAD.decode(unpadded).ok()?;
    unpadded.parse().ok()
}
