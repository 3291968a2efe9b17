//! Errors, in the shape of A2A's REST errors: a `google.rpc.Status` with one `ErrorInfo`.

use std::fmt::Display;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use serde_json::json;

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
            "There is no such route. The API is under /v1.",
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

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut metadata = json!({
            "reason": self.reason,
            "explanation": self.explanation.as_ref().unwrap_or(&self.message),
        });
        if let Some(layer) = self.layer {
            metadata["layer"] = layer.into();
        }
        let body = json!({"error": {
            "code": self.status.as_u16(),
            "status": self.status_name(),
            "message": self.message,
            "details": [{
                "@type": "type.googleapis.com/google.rpc.ErrorInfo",
                "domain": "lasthop",
                "reason": self.reason.to_ascii_uppercase(),
                "metadata": metadata,
            }],
        }});
        let mut response = (self.status, Json(body)).into_response();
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
