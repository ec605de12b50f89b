# Build from the top of the checkout, with `make image` or `docker build -f deploy/Dockerfile .`
ARG BASE=docker.io/library/debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
COPY deploy/deps.sh deploy/
COPY deploy/deps/build.txt deploy/deps/image.txt deploy/deps/
RUN deploy/deps.sh build image
COPY . .
RUN make -j"$(nproc)" \
 && strip build/outboxd \
 && deploy/image/rootfs.sh /rootfs build/outboxd

# The program, its libraries and a CA bundle. There is no shell, and nothing is written at run time.
FROM scratch
ARG VERSION=0.2.0
ARG REVISION=
ARG SOURCE=
LABEL org.opencontainers.image.title="outboxd" \
      org.opencontainers.image.description="A transactional outbox publisher from PostgreSQL to NATS JetStream" \
      org.opencontainers.image.version="${VERSION}" \
      org.opencontainers.image.revision="${REVISION}" \
      org.opencontainers.image.source="${SOURCE}"
COPY --from=build /rootfs /
ENV PATH=/usr/bin OUTBOXD_LISTEN=0.0.0.0:9477
USER 65532:65532
EXPOSE 9477
HEALTHCHECK --interval=10s --timeout=5s --start-period=5s CMD ["/usr/bin/outboxd", "health"]
ENTRYPOINT ["/usr/bin/outboxd"]
CMD ["run"]
