"""The Terrestrial Ecosystem Model: monthly carbon, nitrogen and water."""
