//! Writes a topology's exports, in place of no file but an earlier export.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use packetloom_report::OutputFolder;
use packetloom_topology::Topology;

use crate::error::{Error, Result};

pub(super) type Writer = fn(&Topology, &mut dyn Write) -> io::Result<()>;

/// If one of `exports` is refused, none is written.
pub(super) fn write(
    exports: &[(&Path, Writer)],
    topology: &Topology,
    inputs: &[PathBuf],
) -> Result<()> {
    let problem = |path: &Path, error| format!("cannot write {}: {error}", path.display());
    let (mut targets, mut prepared) = (Vec::new(), Vec::new());
    for &(path, write) in exports {
        // A pipe, a terminal or an empty file holds nothing to lose.
        if path.metadata().is_ok_and(|it| !it.is_dir() && (!it.is_file() || it.len() == 0)) {
            prepared.push((path, write, None));
            continue;
        }
        let refuse = |error| Error::input(problem(path, error));
        let name = path.file_name().and_then(|name| name.to_str());
        let name = name.ok_or_else(|| refuse(io::ErrorKind::InvalidFilename.into()))?;
        let parent =
            path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(".".as_ref());
        let target = parent.canonicalize().map_err(refuse)?.join(name);
        if targets.contains(&target) {
            return Err(Error::input(format!("two exports would both be {}", path.display())));
        }
        targets.push(target);
        let mut folder = OutputFolder::for_exports(parent).map_err(refuse)?;
        folder.protect(inputs);
        let written = folder.write(name, |file| write(topology, file));
        written.map_err(|error| Error::failure(problem(path, error)))?;
        folder.check_additions().map_err(|error| refuse(error).help("give it another name"))?;
        prepared.push((path, write, Some(folder)));
    }
    prepared.into_iter().try_for_each(|(path, write, folder)| {
        let stream = || {
            let mut file = BufWriter::new(File::create(path)?);
            write(topology, &mut file).and_then(|()| file.flush())
        };
        let written = folder.map_or_else(stream, OutputFolder::add);
        written.map_err(|error| Error::failure(problem(path, error)))
    })
}
