//! Decodes pieces on several threads, with the result that one thread would give.

use std::io::Read;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread;

use super::Fault;
use super::cut::cut;
use super::decode::{Decoder, Outcome};
use super::piece::{Format, Piece, Role};

/// Large enough that threads seldom meet, and small enough to stay in the cache.
const BATCH_BYTES: usize = 256 << 10;

/// The parsers recurse, and an unoptimised build needs this much at the deepest nesting allowed.
const STACK_BYTES: usize = 32 << 20;

type Batch = (usize, Vec<Piece>);
type Decoded = (usize, Result<Vec<Outcome>, Fault>);

/// The outcomes in the order of the stream, or the first fault in it. `tell` gets the bytes so far,
/// and whether the last were YAML.
pub(super) fn decode(
    stream: &mut dyn Read,
    decoders: &mut [Decoder],
    tell: &mut dyn FnMut(u64, bool),
) -> Result<impl Iterator<Item = Outcome> + use<>, Fault> {
    let failed = AtomicBool::new(false);
    let (sender, receiver) = sync_channel::<Batch>(decoders.len() * 2);
    let receiver = Arc::new(Mutex::new(receiver));
    let (mut batches, cutting) = thread::scope(|scope| {
        let mut workers = Vec::new();
        for decoder in &mut *decoders {
            let (receiver, failed) = (receiver.clone(), &failed);
            let builder = thread::Builder::new().stack_size(STACK_BYTES);
            workers.push(builder.spawn_scoped(scope, move || work(&receiver, decoder, failed)));
        }
        drop(receiver);

        let (mut batch, mut bytes, mut number, mut total) = (Vec::new(), 0, 0, 0);
        let cutting = cut(stream, &mut |piece| {
            bytes += piece.text.len();
            let is_yaml = piece.format == Format::Yaml;
            batch.push(piece);
            if bytes >= BATCH_BYTES {
                total += bytes as u64;
                tell(total, is_yaml);
                (bytes, number) = (0, number + 1);
                let sent = sender.send((number, std::mem::take(&mut batch)));
                if sent.is_err() || failed.load(Ordering::Relaxed) {
                    return ControlFlow::Break(());
                }
            }
            ControlFlow::Continue(())
        });
        // Sending fails only when every worker has, which joining them reports.
        let _ = sender.send((number + 1, batch));
        drop(sender);

        let mut batches = Vec::new();
        for worker in workers {
            batches.extend(worker?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        Ok::<_, Fault>((batches, cutting))
    })?;
    batches.sort_by_key(|(number, _)| *number);
    let mut batches: Vec<Vec<Outcome>> =
        batches.into_iter().map(|(_, outcomes)| outcomes).collect::<Result<_, _>>()?;
    cutting?;
    let late = decode_untyped(&mut batches, &mut decoders[0])?;
    Ok(batches.into_iter().flatten().chain(late))
}

fn work(
    receiver: &Mutex<Receiver<Batch>>,
    decoder: &mut Decoder,
    failed: &AtomicBool,
) -> Vec<Decoded> {
    let next = || receiver.lock().ok()?.recv().ok();
    let decode = |(number, pieces): Batch| {
        let mut outcomes = Vec::with_capacity(pieces.len());
        let result = pieces.into_iter().try_for_each(|piece| decoder.decode(piece, &mut outcomes));
        failed.fetch_or(result.is_err(), Ordering::Relaxed);
        (number, result.map(|()| outcomes))
    };
    std::iter::from_fn(next).map(decode).collect()
}

/// A typed list that was saved with sorted keys names its type only after its items.
fn decode_untyped(
    batches: &mut [Vec<Outcome>],
    decoder: &mut Decoder,
) -> Result<Vec<Outcome>, Fault> {
    let (mut waiting, mut late) = (Vec::new(), Vec::new());
    for outcome in batches.iter_mut().flatten() {
        match outcome {
            Outcome::Untyped(piece) => waiting.extend(piece.take()),
            Outcome::List(item_type) => {
                for mut piece in waiting.drain(..) {
                    let Some(item_type) = item_type else {
                        return Err(Fault::at(piece.start, "this item has no apiVersion and kind"));
                    };
                    piece.role = Role::Item(Some(item_type.clone()));
                    decoder.decode(*piece, &mut late)?;
                }
            }
            _ => {}
        }
    }
    Ok(late)
}
