//! Errors, in the shape of A2A's REST errors: a `google.rpc.Status` with one `ErrorInfo`.

use std::fmt::Display;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use schemars::JsonSchema;
use serde::Serialize;

use crate::db::StoreError;
use crate::ids::BadName;
use crate::store::Refusal;

#[derive(Debug)]
pub(crate) struct ApiError {
    status: StatusCode,
    reason: String,
    /// Safe to pass on to the owner.
    message: String,
    layer: Option<&'static str>,
    /// For the operator and the agent only.
    explanation: Option<String>,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, reason: &str, message: impl Display) -> Self {
        Self {
            status,
            reason: reason.to_owned(),
            message: message.to_string(),
            layer: None,
            explanation: None,
        }
    }

    pub(super) fn at(self, layer: &'static str) -> Self {
        let layer = Some(layer);
        Self { layer, ..self }
    }

    pub(super) fn because(self, explanation: impl Display) -> Self {
        let explanation = Some(explanation.to_string());
        Self {
            explanation,
            ..self
        }
    }

    pub(super) fn invalid(reason: &str, message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, reason, message)
    }

    pub(super) fn not_found(reason: &str, message: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, reason, message)
    }

    pub(super) fn forbidden(reason: &str, message: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, reason, message)
    }

    pub(super) fn conflict(reason: &str, message: &str) -> Self {
        Self::new(StatusCode::CONFLICT, reason, message)
    }

    pub(super) fn unavailable(cause: impl Display) -> Self {
        let message = "The delivery service is unavailable. Try again.";
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "store_unavailable",
            message,
        )
        .because(cause)
    }

    pub(super) fn no_such_route() -> Self {
        Self::not_found(
            "no_such_route",
            "There is no such route. The API is under /v1, and the console is at /.",
        )
    }

    pub(super) fn wrong_method() -> Self {
        let message = "This route does not take that method.";
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", message)
    }

    fn status_name(&self) -> &'static str {
        match self.status {
            StatusCode::UNAUTHORIZED => "UNAUTHENTICATED",
            StatusCode::FORBIDDEN => "PERMISSION_DENIED",
            StatusCode::NOT_FOUND => "NOT_FOUND",
            StatusCode::METHOD_NOT_ALLOWED => "UNIMPLEMENTED",
            StatusCode::REQUEST_TIMEOUT => "DEADLINE_EXCEEDED",
            StatusCode::CONFLICT => "FAILED_PRECONDITION",
            StatusCode::TOO_MANY_REQUESTS => "RESOURCE_EXHAUSTED",
            StatusCode::SERVICE_UNAVAILABLE => "UNAVAILABLE",
            _ => "INVALID_ARGUMENT",
        }
    }
}

/// An error, in the shape of A2A's REST errors.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Error")]
pub(crate) struct ErrorBody {
    error: Status,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Status {
    /// The HTTP status.
    code: u16,
    /// Its name in gRPC.
    status: &'static str,
    /// Safe to pass on to the owner.
    message: String,
    /// For the agent and the operator only.
    details: [ErrorInfo; 1],
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct ErrorInfo {
    #[serde(rename = "@type")]
    kind: &'static str,
    domain: &'static str,
    /// The code, in capitals.
    reason: String,
    metadata: Metadata,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Metadata {
    /// The layer that refused, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "lasthop_push::Layer")]
    layer: Option<&'static str>,
    /// A stable code. More may be added.
    reason: String,
    /// The cause in words. It may name internal addresses.
    explanation: String,
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let error = Status {
            code: self.status.as_u16(),
            status: self.status_name(),
            details: [ErrorInfo {
                kind: "type.googleapis.com/google.rpc.ErrorInfo",
                domain: "lasthop",
                reason: self.reason.to_ascii_uppercase(),
                metadata: Metadata {
                    layer: self.layer,
                    reason: self.reason,
                    explanation: self.explanation.unwrap_or_else(|| self.message.clone()),
                },
            }],
            message: self.message,
        };
        let mut response = (self.status, Json(ErrorBody { error })).into_response();
        let (name, value) = match self.status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS => (header::RETRY_AFTER, "5"),
            StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            _ => return response,
        };
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
        response
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NoSuchTask => Self::not_found("task_not_found", "The task was not found.")
                .at("owner")
                .because("The task is unknown here, or it belongs to another owner."),
            Refusal::OtherOwners => {
                Self::forbidden("other_owners", "One owner cannot remove another.")
                    .at("owner")
                    .because("Send this without Lasthop-Owner, as the agent's own statement.")
            }
            Refusal::TooManyConfigs { limit } => Self::invalid(
                "configs_per_task",
                format!("The quota configs_per_task ({limit}) is used up. Delete a config first."),
            ),
            Refusal::BacklogFull { limit } => Self::new(
                StatusCode::TOO_MANY_REQUESTS,
                "backlog_per_owner",
                format!("The quota backlog_per_owner ({limit} pending deliveries) is used up."),
            ),
            Refusal::IdempotencyKeyReused => Self::conflict(
                "idempotency_key_reused",
                "This Idempotency-Key was used for another request. Give each event its own.",
            ),
        }
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Self::unavailable(error)
    }
}

impl From<BadName> for ApiError {
    fn from(error: BadName) -> Self {
        Self::invalid("invalid_name", format!("The request is invalid: {error}."))
    }
}
