"""The LOPEX93 leaves in each of the canopy model's bands, and the fit to them."""

import numpy as np
import pandas as pd

from sounding.io.tables import read_table
from sounding.models.canopy.fitting import fit_band
from sounding.models.canopy.leaf import leaf_optics

ABSORBERS = ["chlorophyll_cm2_ug", "water_per_cm", "carbon_constituents_cm2_g", "protein_cm2_g"]


class Lopex:
    def __init__(self, data):
        self.folder = data / "data" / "vegetation"
        table = read_table(self.folder / "lopex93_chemistry.csv")
        table = table.dropna(subset="chlorophyll_ug_cm2")
        thickness, percent = table["thickness_um"] / 1e4, table["dry_mass_g_cm2"] / 100
        leaves = {
            "chlorophyll": table["chlorophyll_ug_cm2"],
            "water_fraction": table["water_g_cm2"] / thickness,
            "thickness": thickness,
            "lignin": (table["lignin_pct"] + table["cellulose_pct"]) * percent,
            "protein": table["protein_pct"] * percent,
        }
        self.leaves = {name: column.to_numpy() for name, column in leaves.items()}
        self.species = table["species"].to_numpy()
        self.r = self.spectra("lopex93_reflectance")[table["sample"]]
        self.t = self.spectra("lopex93_transmittance")[table["sample"]]
        self.absorption = self.spectra("prospect_pro_absorption")[ABSORBERS]
        self.responses = dict(self.spectra("sentinel2a_response").items())
        self.responses["B08"] = pd.Series(1.0, np.arange(780, 887))
        for name, response in self.spectra("modis_terra_response").items():
            self.responses[name.replace("band", "modis")] = response

    def spectra(self, name):
        return read_table(self.folder / f"{name}.csv").set_index("wavelength_nm")

    def in_band(self, spectra, band):
        response = self.responses[band]
        values = [np.interp(response.index, spectra.index, s) for _, s in spectra.items()]
        return np.average(values, axis=1, weights=response)

    def fit(self, band, used=slice(None)):
        r, t, absorption = (self.in_band(s, band) for s in (self.r, self.t, self.absorption))
        leaves = {name: values[used] for name, values in self.leaves.items()}
        return fit_band(leaves, r[used], t[used], absorption)

    def held_out_rmse(self, bands, folds=8):
        """Of reflectance and transmittance, each leaf predicted without any of its species."""
        fold = np.unique(self.species, return_inverse=True)[1] % folds
        misses = []
        for band in bands:
            measured = np.array([self.in_band(self.r, band), self.in_band(self.t, band)])
            for out in fold == np.arange(folds)[:, None]:
                predicted = leaf_optics(self.fit(band, ~out), self.leaves)
                misses.append((predicted - measured)[:, out])
        return np.sqrt(np.mean(np.hstack(misses) ** 2, axis=1))
