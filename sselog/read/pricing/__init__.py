"""What calls cost: the names of models, their prices, and the units that were used."""
