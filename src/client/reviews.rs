//! TokenReviews and SubjectAccessReviews. They are sent as writes, but they are only questions, and
//! the API server stores neither.

use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec, UserInfo},
    authorization::v1::{NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{Api, api::PostParams};

use super::{
    error::ClientError,
    requests::{Client, LIST_DEADLINE},
};

impl Client {
    /// The token's user, or `None` if the API server does not accept it. An error never holds the
    /// token, although a webhook that denies the review may quote it.
    pub async fn review_token(&self, token: &str) -> Result<Option<UserInfo>, ClientError> {
        let spec = TokenReviewSpec { token: Some(token.into()), audiences: None };
        let question = TokenReview { spec, ..Default::default() };
        let reviews = Api::<TokenReview>::all(self.kube.clone());
        match self.within(LIST_DEADLINE, reviews.create(&PostParams::default(), &question)).await {
            Ok(answer) => {
                Ok(answer.status.filter(|s| s.authenticated == Some(true)).and_then(|s| s.user))
            }
            Err(ClientError::Status(mut status)) => {
                (status.message, status.details) = (status.message.replace(token, "TOKEN"), None);
                Err(ClientError::Status(status))
            }
            Err(error) => Err(error),
        }
    }

    /// Whether RBAC lets `user` get a path that is no resource, such as `/metrics`.
    pub async fn may_get_path(&self, user: UserInfo, path: String) -> Result<bool, ClientError> {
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
        let reviews = Api::<SubjectAccessReview>::all(self.kube.clone());
        let answer =
            self.within(LIST_DEADLINE, reviews.create(&PostParams::default(), &question)).await?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }
}
