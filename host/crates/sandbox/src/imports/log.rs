//! The interface `log`.

use wasmtime::Result;

use crate::bindings::log;
use crate::state::State;

impl log::Host for State {
    fn debug(&mut self, message: String) -> Result<()> {
        self.charge_for(&message);
        self.log.debug(message);
        Ok(())
    }

    fn warn(&mut self, message: String) -> Result<()> {
        self.charge_for(&message);
        self.log.warn(message);
        Ok(())
    }

    fn last_words(&mut self, message: String) -> Result<()> {
        self.log.last_words = Some(self.accept_message(message));
        Ok(())
    }
}
