#!/bin/sh
# Makes the shipped body model. Usage: recipes/body.sh NEW_DATA_FOLDER (it takes 3.5 GB)
set -eu
data=${1:?name a new folder for the training set}
dilo dataset --output "$data" --identities 800 --poses 48 --seed 0
dilo train "$data" --output "$(dirname "$0")/../dilo_backend/models/body.safetensors" \
    --epochs 50 --encoder-epochs 50 --vertices 1536 --validation 0 --up z --seed 0
