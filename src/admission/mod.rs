//! What passes between an API server and a webhook: the review that it sends, and the answer.
//!
//! A `Review` becomes the body of a request, and `answer::read` turns the body of the response into an
//! `Answer`, or says why the API server would not accept it. `sample` makes up objects, with the help
//! of `schema` for custom resources.
//!
//! Nothing here does I/O. The API server's rules stand in one place, whichever route carries the bytes.

pub mod answer;
pub mod patch;
pub mod review;
pub mod sample;
pub mod schema;
