//! The one error type, and how it shows the line at fault.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a command could not be carried out. `Display` gives the whole message, with the line.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    message: String,
    origin: Origin,
    help: Option<String>,
    is_bad_input: bool,
    /// A key, a value or a model that does not exist, and so was probably mistyped.
    unknown_name: Option<String>,
    /// An unknown key and the table that it stands in.
    stray_key: Option<(String, String)>,
}

impl Error {
    /// A fault in what the user supplied.
    pub fn input(message: impl fmt::Display) -> Self {
        let (message, origin) = (message.to_string(), Origin::default());
        let (unknown_name, stray_key) = (None, None);
        Self(Box::new(Details {
            message,
            origin,
            help: None,
            is_bad_input: true,
            unknown_name,
            stray_key,
        }))
    }

    /// Bad input that names a `noun` which does not exist. `place` may say where it was sought.
    pub(crate) fn unknown(noun: &str, name: &str, place: &str) -> Self {
        let mut error = Self::input(format!("unknown {noun} `{name}`{place}"));
        error.0.unknown_name = Some(name.to_owned());
        error
    }

    /// A failure that is not the input's fault, such as a full disk.
    pub fn failure(message: impl fmt::Display) -> Self {
        let mut error = Self::input(message);
        error.0.is_bad_input = false;
        error
    }

    /// Adds a suggested fix.
    pub fn help(mut self, help: impl fmt::Display) -> Self {
        self.0.help = Some(help.to_string());
        self
    }

    /// Points at `origin`, unless the error points somewhere already.
    pub(crate) fn at(mut self, origin: &Origin) -> Self {
        if self.0.origin.0.is_none() {
            self.0.origin = origin.clone();
        }
        self
    }

    /// Notes that the fault is an unknown `key` in `table`.
    pub(crate) fn about_stray_key(mut self, key: &str, table: &str) -> Self {
        self.0.stray_key = Some((key.to_owned(), table.to_owned()));
        self
    }

    /// For an unknown key, lets `advise` give a better fix from the key and its table.
    pub(crate) fn redirect(self, advise: impl FnOnce(&str, &str) -> Option<String>) -> Self {
        match self.0.stray_key.as_ref().and_then(|(key, table)| advise(key, table)) {
            Some(advice) => self.help(advice),
            None => self,
        }
    }

    /// What went wrong, without the line or the suggested fix.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The name that does not exist, if that is the fault.
    pub(crate) fn unknown_name(&self) -> Option<&str> {
        self.0.unknown_name.as_deref()
    }

    /// The suggested fix, if it has one.
    pub(crate) fn advice(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// The process's exit status: 2 for bad input, otherwise 1.
    pub fn exit_status(&self) -> u8 {
        if self.0.is_bad_input { 2 } else { 1 }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { message, origin, help, .. } = &*self.0;
        let Some((source, span)) = &origin.0 else {
            write!(f, "error: {message}")?;
            return help.iter().try_for_each(|help| write!(f, "\n  = help: {help}"));
        };
        let snippet = Snippet::source(&source.text)
            .path(&source.name)
            .annotation(AnnotationKind::Primary.span(span.clone()));
        let mut report = Level::ERROR.primary_title(message).element(snippet);
        if let Some(help) = help {
            report = report.element(Level::HELP.message(help));
        }
        f.write_str(&Renderer::plain().render(&[report]))
    }
}

impl std::error::Error for Error {}

/// Text that holds scenario keys: a file, a preset or a command-line option.
#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) name: String,
    pub(crate) text: String,
    /// What the paths in it are relative to. Empty for the working directory.
    pub(crate) directory: PathBuf,
}

/// Where a key or a value was written. A default was written nowhere.
#[derive(Clone, Default)]
pub(crate) struct Origin(Option<(Arc<Source>, Range<usize>)>);

impl Origin {
    pub(crate) fn new(source: &Arc<Source>, span: Range<usize>) -> Self {
        let text = &source.text;
        let span = text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end);
        Self(Some((Arc::clone(source), span)))
    }

    /// Bad input, shown at this place.
    pub(crate) fn error(&self, message: impl fmt::Display) -> Error {
        Error::input(message).at(self)
    }

    /// The text as it was typed.
    pub(crate) fn text(&self) -> Option<&str> {
        self.0.as_ref().map(|(source, span)| &source.text[span.clone()])
    }

    /// A path written here, relative to the working directory.
    pub(crate) fn locate(&self, path: &str) -> PathBuf {
        self.0.as_ref().map_or_else(|| path.into(), |(source, _)| source.directory.join(path))
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(source, span)| write!(f, "{}@{span:?}", source.name))
    }
}
