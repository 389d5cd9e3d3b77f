<#
.SYNOPSIS
Reports this Windows host to Muster, and promises the next report.

.DESCRIPTION
Reads the hardware from CIM and sends it with grpcurl. It needs Windows PowerShell 5.1 or later.
With -Install it copies itself and what it needs to a folder that only administrators can read, and
registers a scheduled task.

.EXAMPLE
.\Send-MusterReport.ps1 -Server hub:7447 -TokenFile win01.token -CaFile ca.crt -Install

.EXAMPLE
.\Send-MusterReport.ps1 -Print
#>
[CmdletBinding()]
param(
    # HOST:PORT of each aggregator, separated by commas. They are tried in turn.
    [string] $Server,
    [string] $Name = [Net.Dns]::GetHostName(),
    # For a secured fleet: a reporter's token, and the fleet's CA.
    [string] $TokenFile,
    [string] $CaFile,
    [ValidateRange(1, 1440)] [int] $EveryMinutes = 5,
    [string] $Grpcurl = 'grpcurl',
    [switch] $Install,
    # Print the report, and send nothing.
    [switch] $Print
)
$ErrorActionPreference = 'Stop'
$StorageNamespace = 'root/Microsoft/Windows/Storage'
# Two reports may be lost before the node is unreachable.
$PromisedSeconds = 3 * 60 * $EveryMinutes

function Get-Text([object] $Value) {
    [string] $text = "$Value".Trim()
    if ($text -notmatch '^(0+|Unknown|None|Not Specified|Default string|To Be Filled By O\.E\.M\.)$') { return $text }
    return ''
}

function Add-Known([Collections.IDictionary] $Map, [string] $Key, [object] $Value) {
    if (Get-Text $Value) { $Map[$Key] = Get-Text $Value }
}

function Get-Cpu {
    [object[]] $sockets = @(Get-CimInstance -ClassName Win32_Processor)
    $first = $sockets[0]
    return @{
        architecture = [string] @{ 0 = '386'; 9 = 'amd64'; 12 = 'arm64' }[[int] $first.Architecture]
        vendor = [string] @{ GenuineIntel = 'Intel'; AuthenticAMD = 'AMD' }[[string] $first.Manufacturer]
        modelName = Get-Text $first.Name
        sockets = $sockets.Count
        cores = [int] ($sockets | Measure-Object -Property NumberOfCores -Sum).Sum
        threads = [int] ($sockets | Measure-Object -Property NumberOfLogicalProcessors -Sum).Sum
    }
}

function Get-Memory([Collections.IDictionary] $Identity) {
    [hashtable] $seen = @{}
    [object[]] $modules = @(foreach ($module in Get-CimInstance -ClassName Win32_PhysicalMemory | Sort-Object Tag) {
        # Some boards give the slots of each bank the same names.
        [string] $locator = Get-Text $module.DeviceLocator
        if (-not $locator -or $seen[$locator]) { $locator = "$locator $($module.Tag)".Trim() }
        $seen[$locator] = $true
        Add-Known $Identity.memorySerials $locator $module.SerialNumber
        $entry = @{
            locator = $locator
            sizeBytes = "$([uint64] $module.Capacity)"
            type = [string] @{ 24 = 'DDR3'; 26 = 'DDR4'; 34 = 'DDR5' }[[int] $module.SMBIOSMemoryType]
            manufacturer = Get-Text $module.Manufacturer
            partNumber = Get-Text $module.PartNumber
        }
        if ($module.Speed) { $entry.speedMts = [int] $module.Speed }
        $entry
    })
    [uint64] $kibibytes = (Get-CimInstance -ClassName Win32_OperatingSystem).TotalVisibleMemorySize
    return @{ totalBytes = "$($kibibytes * 1024)"; modules = $modules }
}

function Get-Network([Collections.IDictionary] $Identity) {
    # Win32_NetworkAdapter calls VPNs and virtual switches physical too.
    $ports = Get-CimInstance -Namespace root/StandardCimv2 -ClassName MSFT_NetAdapter |
        Where-Object { $_.ConnectorPresent } | Sort-Object Name
    return @{ interfaces = @(foreach ($port in $ports) {
        [bool] $isUp = $port.InterfaceOperationalStatus -eq 1
        Add-Known $Identity.macAddresses $port.Name ("$($port.PermanentAddress)".ToLower() -replace '(..)(?!$)', '$1:')
        $entry = @{
            name = [string] $port.Name
            physical = $true
            hasDevice = $true
            kind = $(if ($port.NdisPhysicalMedium -eq 9) { 'wireless' } else { 'ethernet' })
            operstate = $(if ($isUp) { 'up' } else { 'down' })
            driver = [string] $port.DriverDescription
        }
        if ($isUp -and $port.Speed -gt 0 -and $port.Speed -lt 1e15) { $entry.speedMbps = [int] ($port.Speed / 1e6) }
        if ("$($port.PnPDeviceID)" -match '^USB\\VID_(\w{4})&PID_(\w{4})') {
            $entry.usbId = "$($Matches[1]):$($Matches[2])".ToLower()
        }
        $entry
    }) }
}

function Get-Storage([Collections.IDictionary] $Identity) {
    [hashtable] $buses = @{ 1 = 'scsi'; 6 = 'fc'; 7 = 'usb'; 8 = 'scsi'; 9 = 'iscsi'; 10 = 'sas'; 11 = 'sata'; 12 = 'mmc'; 13 = 'mmc'; 17 = 'nvme' }
    # Types 15 and 16 are mounted images and Storage Spaces.
    $disks = Get-CimInstance -Namespace $StorageNamespace -ClassName MSFT_PhysicalDisk |
        Where-Object { $_.CimInstanceProperties['BusType'].Value -notin 15, 16 } | Sort-Object DeviceId
    return @{ disks = @(foreach ($disk in $disks) {
        # Once the Storage module is loaded, the plain properties give words in place of these numbers.
        [int] $bus = $disk.CimInstanceProperties['BusType'].Value
        [int] $medium = $disk.CimInstanceProperties['MediaType'].Value
        $entry = @{
            name = "PhysicalDrive$($disk.DeviceId)"
            sizeBytes = "$([uint64] $disk.Size)"
            model = Get-Text $disk.Model
            firmware = Get-Text $disk.FirmwareVersion
            transport = [string] $buses[$bus]
        }
        if ($medium -in 3, 4, 5) { $entry.rotational = $medium -eq 3 }
        Add-Known $Identity.diskSerials $entry.name "$($disk.SerialNumber)".TrimEnd('. ')
        $entry
    }) }
}

function Get-Gpu {
    [hashtable] $makers = @{ '10de' = 'NVIDIA'; '1002' = 'AMD'; '8086' = 'Intel' }
    $cards = Get-CimInstance -ClassName Win32_VideoController | Sort-Object PNPDeviceID
    return @{ devices = @(foreach ($card in $cards) {
        if ("$($card.PNPDeviceID)" -notmatch '^PCI\\VEN_(\w{4})&DEV_(\w{4}).*\\(.+)$') { continue }
        [string] $vendor = $Matches[1].ToLower()
        if (-not $makers[$vendor]) { continue }
        # AdapterRAM stops at 4 GiB, so no size is given.
        @{
            address = $Matches[3].ToLower()
            vendor = $makers[$vendor]
            vendorId = $vendor
            deviceId = $Matches[2].ToLower()
            classId = '0300'
            product = Get-Text $card.Name
            driverVersion = Get-Text $card.DriverVersion
            error = $(if ($card.ConfigManagerErrorCode) { "Device Manager shows code $($card.ConfigManagerErrorCode)" } else { '' })
        }
    }) }
}

function Get-System([Collections.IDictionary] $Identity) {
    $os = Get-CimInstance -ClassName Win32_OperatingSystem
    $product = Get-CimInstance -ClassName Win32_ComputerSystemProduct
    [hashtable] $dmi = @{}
    Add-Known $dmi sys_vendor $product.Vendor
    Add-Known $dmi product_name $product.Name
    Add-Known $dmi bios_version (Get-CimInstance -ClassName Win32_BIOS).SMBIOSBIOSVersion
    Add-Known $Identity.dmi product_serial $product.IdentifyingNumber
    Add-Known $Identity.dmi product_uuid "$($product.UUID)".ToLower()
    Add-Known $Identity.dmi board_serial @(Get-CimInstance -ClassName Win32_BaseBoard)[0].SerialNumber
    return @{ os = 'windows'; dmi = $dmi; osRelease = @{ ID = 'windows'; VERSION_ID = "$($os.Version)"; PRETTY_NAME = Get-Text $os.Caption } }
}

# A section that cannot be read is left out, so the node keeps its last good one. The same goes for the serials.
function Get-Report {
    [hashtable] $identity = @{ hostname = $Name; dmi = @{}; macAddresses = @{}; diskSerials = @{}; memorySerials = @{} }
    [hashtable] $inventory = @{ probes = @{ failures = @{} } }
    foreach ($section in 'cpu', 'memory', 'network', 'storage', 'gpu', 'system') {
        try { $inventory[$section] = & "Get-$section" $identity }
        catch { $inventory.probes.failures[$section] = "$_" }
    }
    if ($inventory.probes.failures.Count -eq 0) { $inventory.identity = $identity }
    [string] $json = @{ name = $Name; nextReportSeconds = $PromisedSeconds; inventory = $inventory } | ConvertTo-Json -Depth 8
    # Windows PowerShell pipes only ASCII.
    return [regex]::Replace($json, '[^\x00-\x7f]', { param($match) '\u{0:x4}' -f [int] $match.Value[0] })
}

function Send-Report([string] $Json) {
    [string[]] $flags = @('-plaintext')
    if ($TokenFile) {
        # In the environment, since other users can read a program's arguments.
        $env:MUSTER_TOKEN = (Get-Content -Raw -LiteralPath $TokenFile).Trim()
        $flags = '-cacert', $CaFile, '-expand-headers', '-H', 'authorization: Bearer ${MUSTER_TOKEN}'
    }
    try {
        foreach ($address in $Server.Split(',')) {
            $Json | & $Grpcurl @flags -max-time 30 -d '@' ($address.Trim() -replace '^https?://') muster.v1.AgentService/ReportInventory | Out-Null
            if ($LASTEXITCODE -eq 0) { return }
        }
    } finally { $env:MUSTER_TOKEN = $null }
    throw "No aggregator at $Server took the report."
}

function Install-Task {
    # The task runs as SYSTEM, so all that it runs must lie where only administrators can write.
    [string] $folder = Join-Path $env:ProgramFiles 'Muster'
    New-Item -ItemType Directory -Force -Path $folder | Out-Null
    icacls $folder /inheritance:r /grant:r '*S-1-5-18:(OI)(CI)F' '*S-1-5-32-544:(OI)(CI)F' | Out-Null
    if ($LASTEXITCODE -ne 0) { throw "Cannot make $folder private." }
    [string] $line = '-NoProfile -NonInteractive -ExecutionPolicy Bypass'
    $files = [ordered] @{ File = $PSCommandPath; Grpcurl = (Get-Command $Grpcurl).Source; TokenFile = $TokenFile; CaFile = $CaFile }
    foreach ($file in $files.GetEnumerator() | Where-Object Value) {
        [string] $copy = Join-Path $folder (Split-Path -Leaf $file.Value)
        if ((Resolve-Path -LiteralPath $file.Value).Path -ne $copy) { Copy-Item -Force -LiteralPath $file.Value -Destination $copy }
        $line += " -$($file.Key) `"$copy`""
    }
    $action = New-ScheduledTaskAction -Execute powershell.exe -Argument "$line -Server `"$Server`" -Name `"$Name`" -EveryMinutes $EveryMinutes"
    $trigger = New-ScheduledTaskTrigger -Once -At (Get-Date) -RepetitionInterval (New-TimeSpan -Minutes $EveryMinutes) -RandomDelay (New-TimeSpan -Seconds 30)
    $settings = New-ScheduledTaskSettingsSet -StartWhenAvailable -AllowStartIfOnBatteries -ExecutionTimeLimit (New-TimeSpan -Minutes $EveryMinutes)
    Register-ScheduledTask -Force -TaskName 'Muster report' -User SYSTEM -Action $action -Trigger $trigger -Settings $settings | Out-Null
}

if ($Print) { return Get-Report }
if (-not $Server) { throw 'Give -Server HOST:PORT, or -Print.' }
if ([bool] $TokenFile -ne [bool] $CaFile) { throw 'A secured fleet needs both -TokenFile and -CaFile.' }
Send-Report (Get-Report)
if ($Install) { Install-Task }
