//! Decodes pieces on several threads, with the result that one thread would give.
//!
//! The calling thread cuts the stream and numbers the batches. Every batch that is sent is decoded,
//! even after a fault, and the results are sorted by number. So the fault that is reported is the
//! first in the stream, whichever thread was faster.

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

struct Batch {
    number: usize,
    pieces: Vec<Piece>,
}

struct DecodedBatch {
    number: usize,
    outcomes: Result<Vec<Outcome>, Fault>,
}

/// Returns the outcomes in the order of the stream, or the first fault in it.
///
/// `report_progress` gets the bytes so far, and the format of the latest piece.
pub(super) fn decode(
    stream: &mut dyn Read,
    decoders: &mut [Decoder],
    report_progress: &mut dyn FnMut(u64, Format),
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
        // Only the workers may hold the receiver, or a send would wait for ever once they have died.
        drop(receiver);

        let mut batch = Batch { number: 0, pieces: Vec::new() };
        let mut batch_bytes = 0;
        let mut total_bytes = 0;
        let cutting = cut(stream, &mut |piece| {
            batch_bytes += piece.text.len();
            let format = piece.format;
            batch.pieces.push(piece);
            if batch_bytes >= BATCH_BYTES {
                total_bytes += batch_bytes as u64;
                batch_bytes = 0;
                report_progress(total_bytes, format);
                let next = Batch { number: batch.number + 1, pieces: Vec::new() };
                let sent = sender.send(std::mem::replace(&mut batch, next));
                if sent.is_err() || failed.load(Ordering::Relaxed) {
                    return ControlFlow::Break(());
                }
            }
            ControlFlow::Continue(())
        });
        // Sending fails only when every worker has, which joining them reports.
        let _ = sender.send(batch);
        drop(sender);

        let mut batches = Vec::new();
        for worker in workers {
            batches.extend(worker?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        Ok::<_, Fault>((batches, cutting))
    })?;
    batches.sort_by_key(|batch| batch.number);
    let mut batches: Vec<Vec<Outcome>> =
        batches.into_iter().map(|batch| batch.outcomes).collect::<Result<_, _>>()?;
    // A fault of the cutter lies after every piece that it has handed out.
    cutting?;
    let late = decode_untyped(&mut batches, &mut decoders[0])?;
    Ok(batches.into_iter().flatten().chain(late))
}

fn work(
    receiver: &Mutex<Receiver<Batch>>,
    decoder: &mut Decoder,
    failed: &AtomicBool,
) -> Vec<DecodedBatch> {
    // The lock is released when this returns, and so is not held while decoding.
    let next_batch = || receiver.lock().ok()?.recv().ok();
    let mut decoded = Vec::new();
    while let Some(Batch { number, pieces }) = next_batch() {
        let outcomes = decode_batch(pieces, decoder);
        if outcomes.is_err() {
            failed.store(true, Ordering::Relaxed);
        }
        decoded.push(DecodedBatch { number, outcomes });
    }
    decoded
}

fn decode_batch(pieces: Vec<Piece>, decoder: &mut Decoder) -> Result<Vec<Outcome>, Fault> {
    let mut outcomes = Vec::with_capacity(pieces.len());
    for piece in pieces {
        decoder.decode(piece, &mut outcomes)?;
    }
    Ok(outcomes)
}

/// Decodes the items that had to wait for their type. A typed list that was saved with sorted keys
/// names its type only after its items.
fn decode_untyped(
    batches: &mut [Vec<Outcome>],
    decoder: &mut Decoder,
) -> Result<Vec<Outcome>, Fault> {
    let mut waiting = Vec::new();
    let mut late = Vec::new();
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
