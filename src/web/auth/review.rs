//! The two questions to the API server: whose token is this, and may they get the path?

use super::{decision::AuthDecision, token::Token};
use crate::client::{Client, ClientError};

/// Why no review could be made. It never holds the token.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ReviewError {
    #[error("TokenReview: {0}")]
    Token(ClientError),
    #[error("SubjectAccessReview: {0}")]
    Access(ClientError),
    #[error("no answer in time")]
    NoAnswer,
}

pub async fn review(
    client: Client,
    token: Token,
    path: String,
) -> Result<AuthDecision, ReviewError> {
    let Some(user) = client.review_token(&token.0).await.map_err(ReviewError::Token)? else {
        return Ok(AuthDecision::BadToken);
    };
    let allowed = client.may_get_path(user, path).await.map_err(ReviewError::Access)?;
    Ok(if allowed { AuthDecision::Allowed } else { AuthDecision::Forbidden })
}
