//! Why a command ended early, sorted by what a script that ran it does next.

use std::fmt::Display;
use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};

use crate::error::Error;
use crate::protocol::{ErrorClass, RemoteError};

pub const EXIT_CODES: &str = "Exit codes:
  0    Done
  1    A statement failed, `verify` found a difference, or a file or the config is wrong
  2    The command line is wrong
  3    No daemon answers, it cannot write for now, the connection was lost, or `verify` has no verdict
  4    The password or the token was refused
  130  Interrupted";

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    /// Whoever read the output has had enough.
    ClosedPipe,
    Failed,
    Usage,
    Unreachable,
    /// The daemon cannot write for now, and has written nothing. Or `verify` could not be at one position.
    Unavailable,
    Refused,
    Interrupted,
}

impl Exit {
    pub fn because(self, message: impl Display) -> Failure {
        Failure {
            exit: self,
            message: message.to_string(),
        }
    }

    pub fn code(self) -> ExitCode {
        ExitCode::from(match self {
            Exit::ClosedPipe => 0,
            Exit::Failed => 1,
            Exit::Usage => 2,
            Exit::Unreachable | Exit::Unavailable => 3,
            Exit::Refused => 4,
            Exit::Interrupted => 130,
        })
    }
}

/// Turns Ctrl-C into a failure, so that the command can still say how far it came.
pub async fn interruptible<T>(work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::invalid)?;
    tokio::select! {
        done = work => done,
        _ = interrupt.recv() => Err(Exit::Interrupted.because("Interrupted")),
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Exit::Failed.because(error)
    }
}

impl From<RemoteError> for Failure {
    fn from(error: RemoteError) -> Self {
        let exit = match error.class {
            ErrorClass::Unavailable => Exit::Unavailable,
            // As with a lost connection, the write may have been applied.
            ErrorClass::OutcomeUnknown => Exit::Unreachable,
            ErrorClass::Unauthenticated => Exit::Refused,
            ErrorClass::Other => Exit::Failed,
        };
        if error.message.starts_with("Anonymous") {
            return exit.because(format_args!("{}. Give --user and --pass, or --token", error.message));
        }
        exit.because(error.message)
    }
}
