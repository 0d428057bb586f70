//! Works on several objects at once, within limits on their number and on their size together.

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;

/// An object and the results of its dry runs take about two hundred times the size of its JSON.
const MIN_BYTES_AT_ONCE: usize = 64 << 10;
const SHARE_OF_INPUT_AT_ONCE: usize = 100;

#[derive(Clone, Copy)]
pub enum Pace {
    /// Few enough that the requests do not overload the webhooks which they call.
    Usual,
    /// A dry run that calls a broken webhook mostly waits, and causes little load.
    MostlyWaiting,
}

/// The results are in the order of `items`. Each item comes with the size of its JSON.
pub async fn map<Item, Done, Error>(
    items: Vec<(Item, usize)>,
    pace: Pace,
    work: impl AsyncFn(Item) -> Result<Done, Error>,
) -> Result<Vec<Done>, Error> {
    let factor = match pace {
        Pace::Usual => 1,
        Pace::MostlyWaiting => 8,
    };
    let total: usize = items.iter().map(|(_, bytes)| bytes).sum();
    let budget = factor * (MIN_BYTES_AT_ONCE + total / SHARE_OF_INPUT_AT_ONCE);
    let room = Semaphore::new(budget);
    let each =
        stream::iter(items.into_iter().enumerate()).map(async |(position, (item, bytes))| {
            // An object that is larger than the whole budget is processed alone.
            let _turn =
                room.acquire_many(u32::try_from(bytes.min(budget)).unwrap_or(u32::MAX)).await;
            Ok((position, Box::pin(work(item)).await?))
        });
    let mut done: Vec<_> = each.buffer_unordered(16 * factor).try_collect().await?;
    done.sort_by_key(|(position, _)| *position);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}
