# From the top of the repository:  docker build -f deploy/Dockerfile -t banditd:0.1.0 .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --root /image/usr/local --no-track
# The image gets the few libraries that the programs load, and the authorities for rediss://.
RUN ldd /image/usr/local/bin/* | grep -o '/[^ ]*\.so[^ ]*' | sort -u | xargs cp --parents -Lt /image \
    && cp --parents /etc/ssl/certs/ca-certificates.crt /image \
    && mkdir /data

FROM scratch
COPY --from=build /image /
COPY --from=build --chown=65532:65532 /data /data
ENV PATH=/usr/local/bin BANDITD_DATA_DIR=/data
USER 65532:65532
ENTRYPOINT ["banditd"]
