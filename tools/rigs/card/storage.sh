# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Storage over RDMA, for a guest on the ConnectX-3 model. Each target serves
# from memory.

STORE=/tmp/store
NVMET=/sys/kernel/config/nvmet
LIO=/sys/kernel/config/target

# configure DIRECTORY [NAME=VALUE...]: an item of configfs.
configure() {
	local setting
	mountpoint -q /sys/kernel/config || mount -t configfs configfs /sys/kernel/config || return
	mkdir -p "$1" || return
	for setting in "${@:2}"; do
		printf %s "${setting#*=}" >"$1/${setting%%=*}" || return
	done
}

# The root is an overlay, which has no block size and cannot be exported.
mount_store() {
	mountpoint -q $STORE || { mkdir -p $STORE && mount -t tmpfs tmpfs $STORE; }
}

# serve_nvme ADDRESS...: the file nvme in the store, 4 MiB of random bytes.
serve_nvme() {
	local address port=0
	mount_store && head -c 4M /dev/urandom >$STORE/nvme &&
		modprobe nvmet-rdma &&
		configure $NVMET/subsystems/disk attr_allow_any_host=1 &&
		configure $NVMET/subsystems/disk/namespaces/1 device_path=$STORE/nvme buffered_io=1 enable=1 || return
	for address; do
		configure $NVMET/ports/$((++port)) addr_trtype=rdma addr_adrfam=ipv4 addr_trsvcid=4420 "addr_traddr=$address" &&
			ln -s $NVMET/subsystems/disk $NVMET/ports/$port/subsystems/ || return
	done
}

# connect_nvme ADDRESS [,OPTION...]: the disk becomes /dev/nvme0n1.
connect_nvme() {
	modprobe nvme-rdma &&
		echo "transport=rdma,nqn=disk,trsvcid=4420,queue_size=16,traddr=$1${2:-}" >/dev/nvme-fabrics &&
		await test -b /dev/nvme0n1
}

disconnect_nvme() {
	echo 1 >/sys/class/nvme/nvme0/delete_controller
}

# serve_nfs: the store.
serve_nfs() {
	mkdir -p /var/lib/nfs/{v4recovery,rpc_pipefs} && touch /var/lib/nfs/etab &&
		mount_store &&
		modprobe -a nfsd rpcrdma &&
		mount -t nfsd nfsd /proc/fs/nfsd &&
		exportfs -o rw,no_root_squash,insecure,fsid=0 "*:$STORE" &&
		rpc.mountd -N 2 -N 3 &&
		rpc.nfsd -N 3 --rdma=20049 --grace-time 10 2
}

# mount_nfs ADDRESS: at /mnt.
mount_nfs() {
	modprobe -a nfsv4 rpcrdma && mount -t nfs -o vers=4.2,proto=rdma,port=20049 "$1:/" /mnt
}

# serve_srp PORT ADDRESS: the file srp in the store, of 4 MiB. ib_srpt knows an
# initiator by the address that it connects to.
serve_srp() {
	local gid group disk=$LIO/core/fileio_0/disk
	gid=$(<"/sys/class/infiniband/mlx4_0/ports/$1/gids/0")
	group=$LIO/srpt/${gid#*:*:*:*:}/tpgt_1
	mount_store && modprobe -a ib_srpt target_core_file || return
	[ -d $disk ] || configure $disk control=fd_dev_name=$STORE/srp,fd_dev_size=$((4 << 20)) enable=1 || return
	configure "$group/lun/lun_0" && ln -s $disk "$group/lun/lun_0/disk" &&
		configure "$group/acls/$2/lun_0" && ln -s "$group/lun/lun_0" "$group/acls/$2/lun_0/disk" &&
		configure $LIO/srpt/discovery_auth rdma_cm_port=5555 &&
		configure "$group" enable=1
}

srp_target_guid() {
	sed s/^0x// /sys/module/ib_srpt/parameters/srpt_service_guid
}

# connect_srp PORT ADDRESS TARGET_GUID: the disk becomes /dev/sda.
connect_srp() {
	modprobe -a ib_srp sd_mod &&
		echo "id_ext=$3,ioc_guid=$3,dest=$2:5555,queue_size=16" >"/sys/class/infiniband_srp/srp-mlx4_0-$1/add_target" &&
		await test -b /dev/sda
}

disconnect_srp() {
	echo 1 | tee /sys/class/srp_remote_ports/*/delete >/dev/null && await test ! -b /dev/sda
}

# stored NAME: the checksum of a file in the store.
stored() {
	cksum <"$STORE/$1"
}

# checksum FILE: of what the other end holds, not of a cached copy.
checksum() {
	dd if="$1" iflag=direct bs=256K status=none | cksum
}

# keep_reading FILE: a checksum of its first 256 KiB a second, in /tmp/reads.
keep_reading() {
	start reads sh -c "while sleep 1; do dd if=$1 iflag=direct bs=256K count=1 status=none | cksum; done"
}

# write_random FILE: 4 MiB. Prints their checksum.
write_random() {
	head -c 4M /dev/urandom >/tmp/random &&
		dd if=/tmp/random of="$1" oflag=direct bs=256K status=none &&
		cksum </tmp/random
}
