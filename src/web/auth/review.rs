//! The two questions to the API server: whose token is this, and may they get the path?

use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec, UserInfo},
    authorization::v1::{NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{Api, Client, api::PostParams};

use super::{decision::AuthDecision, token::Token};

/// The error says why no review could be made, and never holds the token.
pub async fn review(client: Client, token: Token, path: String) -> Result<AuthDecision, String> {
    let user = authenticate(client.clone(), &token).await;
    let user = user.map_err(|error| describe("TokenReview", &error).replace(&token.0, "TOKEN"))?;
    let Some(user) = user else { return Ok(AuthDecision::BadToken) };
    match authorize(client, user, path).await {
        Ok(true) => Ok(AuthDecision::Allowed),
        Ok(false) => Ok(AuthDecision::Forbidden),
        Err(error) => Err(describe("SubjectAccessReview", &error)),
    }
}

async fn authenticate(client: Client, token: &Token) -> kube::Result<Option<UserInfo>> {
    let spec = TokenReviewSpec { token: Some(token.0.clone()), audiences: None };
    let question = TokenReview { spec, ..Default::default() };
    let answer = Api::all(client).create(&PostParams::default(), &question).await?;
    Ok(answer.status.filter(|status| status.authenticated == Some(true)).and_then(|s| s.user))
}

async fn authorize(client: Client, user: UserInfo, path: String) -> kube::Result<bool> {
    let spec = SubjectAccessReviewSpec {
        user: user.username,
        uid: user.uid,
        groups: user.groups,
        extra: user.extra,
        non_resource_attributes: Some(NonResourceAttributes {
            path: Some(path),
            verb: Some("get".into()),
        }),
        resource_attributes: None,
    };
    let question = SubjectAccessReview { spec, ..Default::default() };
    let answer = Api::all(client).create(&PostParams::default(), &question).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

fn describe(kind: &str, error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => format!("{kind}: {}", status.message),
        other => format!("{kind}: {other}"),
    }
}
