//! Which files a reader opens, the ones that they name included.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A file that was read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InputFile {
    /// As it was opened.
    pub path: PathBuf,
    /// What a pipe held, since it cannot be read again.
    pub content: Option<Arc<[u8]>>,
}

thread_local! {
    static READ: RefCell<Option<Vec<InputFile>>> = const { RefCell::new(None) };
}

/// What `work` returns, and every file that this crate read for it on this thread, in order.
pub fn record_inputs<T>(work: impl FnOnce() -> T) -> (T, Vec<InputFile>) {
    let outer = READ.replace(Some(Vec::new()));
    let value = work();
    let read = READ.replace(outer).unwrap_or_default();
    READ.with_borrow_mut(|outer| outer.iter_mut().for_each(|outer| outer.extend_from_slice(&read)));
    (value, read)
}

pub(super) fn note(path: &Path, content: Option<&[u8]>) {
    READ.with_borrow_mut(|read| {
        if let Some(read) = read {
            read.push(InputFile { path: path.to_owned(), content: content.map(Arc::from) });
        }
    });
}
